en:
  cart:
    title: Cart
    empty: Your cart is empty.
  checkout:
    title: Checkout
    address: Delivery address
    pay: Order and pay
    thanks: Thank you for your order, %{name}!
