import { useEffect, useState } from "react";
import { watchStock } from "../api/stock";

export function StockBadge({ sku }: { sku: string }) {
  const [count, setCount] = useState<number | null>(null);

  useEffect(() => {
    const watcher = watchStock(sku, setCount);
    watcher.refresh();
    setInterval(() => watcher.refresh(), 30_000);
    return () => watcher.ignoreReplies();
  }, [sku]);

  if (count === null) return null;
  return <div className="badge">{count && <span>{count} in stock</span>}</div>;
}
