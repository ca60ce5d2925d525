from flask import Blueprint, g, jsonify, send_file

from app import pdf
from app.auth import login_required
from app.models import Invoice

billing = Blueprint("billing", __name__)


@billing.get("/invoices/<int:invoice_id>")
@login_required
def show_invoice(invoice_id):
    invoice = Invoice.query.filter_by(id=invoice_id, merchant_id=g.merchant_id).first_or_404()
    return jsonify(invoice.as_dict())


@billing.get("/invoices/<int:invoice_id>/pdf")
@login_required
def download_invoice(invoice_id):
    invoice = Invoice.query.get_or_404(invoice_id)
    return send_file(pdf.render(invoice), download_name=f"{invoice.number}.pdf")
