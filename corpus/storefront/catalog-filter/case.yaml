title: Filter the catalog by brand
description: Adds a brand parameter to the product list.
expected:
  - category: security
    file: app/controllers/products_controller.rb
    lines: [6, 8]
    detail: The brand parameter is interpolated into the where clause, which allows SQL injection.
    severity: high
    must_catch: true
