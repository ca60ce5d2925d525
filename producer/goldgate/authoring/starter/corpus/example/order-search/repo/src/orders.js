import { db } from "./db.js";

export async function getOrder(id) {
  const { rows } = await db.query("SELECT * FROM orders WHERE id = $1", [id]);
  return rows[0];
}

export async function searchOrders(name) {
  const { rows } = await db.query(`SELECT * FROM orders WHERE customer = '${name}'`);
  return rows;
}
