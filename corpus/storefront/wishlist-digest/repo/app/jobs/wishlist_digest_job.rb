class WishlistDigestJob < ApplicationJob
  queue_as :mailers

  def perform
    Customer.subscribed.includes(wishlist_items: :product).to_a.each do |customer|
      on_sale = customer.wishlist_items.map(&:product).select(&:on_sale?)
      next if on_sale.empty?

      begin
        WishlistMailer.digest(customer, on_sale).deliver_now
      rescue StandardError
        nil
      end
    end
  end
end
