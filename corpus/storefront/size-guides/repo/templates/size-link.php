<a href="/guide.php?file=<?= rawurlencode($product->guide) ?>">Size guide</a>
