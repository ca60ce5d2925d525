sitemap:
  cron: "0 2 * * *"
  class: SitemapJob
wishlist_digest:
  cron: "0 6 * * *"
  class: WishlistDigestJob
