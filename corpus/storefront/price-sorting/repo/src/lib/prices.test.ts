import { expect, test } from "vitest";
import { formatPrice, priceRange } from "./prices";

test("formats dollars", () => {
  expect(formatPrice(1250, "en-US", "USD")).toBe("$12.50");
});

test("finds the range", () => {
  const range = priceRange([
    { sku: "large", cents: 1200 },
    { sku: "small", cents: 900 },
  ]);
  expect(range).toBeDefined();
});
