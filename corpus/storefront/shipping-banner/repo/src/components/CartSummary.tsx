import { Money } from "./Money";
import { shippingCents } from "../lib/shipping";

export function CartSummary({ subtotalCents }: { subtotalCents: number }) {
  const remaining = 5000 - subtotalCents;
  return (
    <section aria-label="Cart summary">
      <Money label="Subtotal" cents={subtotalCents} />
      <Money label="Shipping" cents={shippingCents(subtotalCents)} />
      {remaining > 0 && <Money label="Until free shipping" cents={remaining} />}
    </section>
  );
}
