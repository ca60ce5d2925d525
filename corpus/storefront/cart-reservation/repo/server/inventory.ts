import { pool } from "./db";

export class OutOfStock extends Error {}

export async function reserve(sku: string, quantity: number): Promise<void> {
  const result = await pool.query(
    "UPDATE stock SET available = available - $2 WHERE sku = $1 AND available >= $2",
    [sku, quantity],
  );
  if (result.rowCount === 0) throw new OutOfStock(sku);
}
