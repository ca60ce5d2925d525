import { Cart, createOrder, Order } from "./orders";
import { reserve } from "./inventory";

export async function checkout(cart: Cart): Promise<Order> {
  if (cart.items.length === 0) {
    throw new Error("The cart is empty");
  }
  cart.items.forEach(async (item) => {
    await reserve(item.sku, item.quantity);
  });
  return createOrder(cart);
}
