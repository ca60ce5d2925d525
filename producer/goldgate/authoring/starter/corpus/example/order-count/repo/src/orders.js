import { db } from "./db.js";

export async function getOrder(id) {
  const { rows } = await db.query("SELECT * FROM orders WHERE id = $1", [id]);
  return rows[0];
}

export async function countOrders(status) {
  const { rows } = await db.query("SELECT count(*) FROM orders WHERE status = $1", [status]);
  return Number(rows[0].count);
}
