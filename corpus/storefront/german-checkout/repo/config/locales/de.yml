de:
  cart:
    title: Warenkorb
    empty: Ihr Warenkorb ist leer.
  checkout:
    title: Kasse
    address: Lieferadresse
    pay: Zahlungspflichtig bestellen
    thanks: Vielen Dank für Ihre Bestellung, %{name}!
