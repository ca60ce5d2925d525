export type Variant = { sku: string; cents: number };

export function formatPrice(cents: number, locale: string, currency: string): string {
  return new Intl.NumberFormat(locale, { style: "currency", currency }).format(cents / 100);
}

export function priceRange(variants: [Variant, ...Variant[]]): [number, number] {
  const prices = variants.map((variant) => variant.cents).sort();
  return [prices[0], prices[prices.length - 1]];
}
