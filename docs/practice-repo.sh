#!/bin/sh
# Create a small invented repository for the tutorial: sh practice-repo.sh DIRECTORY
# Each feature commit adds one module and its test. Twelve modules have a bug, which a later commit fixes.
set -eu
mkdir "$1"
cd "$1"
git init --quiet
# Fixed dates give every copy the same commit ids, which name the mined cases.
export GIT_AUTHOR_DATE=2026-01-05T12:00:00Z GIT_COMMITTER_DATE=2026-01-05T12:00:00Z

# Usage: commit_all MESSAGE
commit_all() {
    git add --all
    git -c user.name=Author -c user.email=author@example.invalid -c commit.gpgSign=false commit --quiet --message "$1"
}

# Usage: add_module MODULE MESSAGE ASSERTION, with the module's source on standard input.
add_module() {
    cat > "$1.py"
    printf 'import %s\n\n\ndef test_%s():\n    assert %s\n' "$1" "$1" "$3" > "test_$1.py"
    commit_all "$2"
}

# Usage: fix_module MODULE MESSAGE SED_SCRIPT
fix_module() {
    fixed_source=$(sed "$3" "$1.py")
    printf '%s\n' "$fixed_source" > "$1.py"
    commit_all "$2"
}

echo '# Shop' > README.md
commit_all "Start the shop"

add_module orders "Add order search" 'orders.search_orders(orders.connect(), "Ann") == []' <<'END'
import sqlite3


def connect():
    return sqlite3.connect("shop.sqlite")


def search_orders(db, name):
    return db.execute(f"SELECT * FROM orders WHERE customer = '{name}'").fetchall()
END
fix_module orders "Fix SQL injection through the customer name" 's/f"SELECT\(.*\)= .*")/"SELECT\1= ?", (name,))/'

add_module coupons "Load coupons" 'coupons.parse_coupon("[10]") == [10]' <<'END'
def parse_coupon(text):
    return eval(text)
END
fix_module coupons "Fix code injection through eval of a coupon" 's/eval(text)/list(map(int, text.strip("[]").split(",")))/'

add_module sessions "Restore sessions from cookies" 'sessions.load_session(b"") == {}' <<'END'
import json
import pickle


def load_session(cookie):
    return pickle.loads(cookie) if cookie else json.loads("{}")
END
fix_module sessions "Fix code injection through a pickled cookie" '/import pickle/d; s/pickle.loads/json.loads/'

add_module catalog "Import supplier catalogs" 'catalog.load_catalog("[pen]") == ["pen"]' <<'END'
import yaml


def load_catalog(text):
    return yaml.load(text, Loader=yaml.Loader)
END
fix_module catalog "Fix code injection through YAML tags in a catalog" 's/load(text, .*)/safe_load(text)/'

add_module passwords "Store password hashes" 'passwords.hash_password(b"a", b"b") != b"a"' <<'END'
import hashlib


def hash_password(password, salt):
    return hashlib.md5(salt + password).digest()
END
fix_module passwords "Fix insecure MD5 hashes that leak passwords" 's/md5.*/scrypt(password, salt=salt, n=2**14, r=8, p=1)/'

add_module tokens "Issue password reset tokens" 'tokens.create_token() != tokens.create_token()' <<'END'
import random


def create_token():
    return random.randbytes(16).hex()
END
fix_module tokens "Fix predictable reset tokens that leak accounts" 's/random.randbytes/os.urandom/; s/import random/import os/'

add_module rates "Fetch exchange rates" 'rates.fetch_rates("https://rates.invalid")' <<'END'
import requests


def fetch_rates(url):
    return requests.get(url, timeout=10, verify=False).json()
END
fix_module rates "Fix wrong exchange rates from a server with a forged certificate" 's/, verify=False//'

add_module cart "Add carts" 'cart.add_item("pen") == ["pen"]' <<'END'
def add_item(item, items=[]):
    items += [item]
    return items
END
fix_module cart "Fix carts leaking items through a mutable default argument" 's/=\[\]/=()/; s/+= .*/= [*items, item]/'

add_module invoices "Name invoices" 'invoices.get_stem("1.pdf") == "1"' <<'END'
def get_stem(file_name):
    return file_name.strip(".pdf.zip")
END
fix_module invoices "Fix wrong invoice stem when the name starts with p" 's/strip(.*)/split(".")[0]/'

add_module refunds "Add refunds" 'refunds.get_refund(5, 9) == 5' <<'END'
def get_refund(amount, charge):
    return amount if amount <= charge else total
END
fix_module refunds "Fix crash when a refund exceeds the charge" 's/else total/else charge/'

add_module stock "Reserve stock" 'stock.reserve_stock(3, 1) == 2' <<'END'
def reserve_stock(available, count):
    if count > available:
        raise "out of stock"
    return available - count
END
fix_module stock "Fix TypeError when an item is out of stock" 's/raise \(.*\)/raise ValueError(\1)/'

add_module pages "Add paging" 'pages.get_page([1], 1, 10) == [1]' <<'END'
def get_page(items, number, size):
    start = (number - 1) * size
    return items[start : start + size - 1]
END
fix_module pages "Fix off-by-one that drops the last item of each page" 's/size - 1\]/size]/'

add_module prices "Add totals" 'prices.get_total([2, 3], 1) == 4' <<'END'
def get_total(prices, discount):
    return max(sum(prices) - discount, 0)
END

add_module shipping "Charge for shipping" 'shipping.get_fee(10) == 5' <<'END'
def get_fee(total):
    return 0 if total >= 50 else 5
END

add_module taxes "Add sales tax" 'taxes.get_tax(100, 20) == 20' <<'END'
def get_tax(cents, percent):
    return (cents * percent + 50) // 100
END

add_module customers "Greet customers" 'customers.format_greeting("Ann") == "Hello, Ann"' <<'END'
def format_greeting(name):
    return f"Hello, {name.strip()}"
END
