"""The statement that accompanies a payout."""

from app.models import Charge, Fee


def statement_lines(session, payout):
    charges = session.query(Charge).filter_by(payout_id=payout.id).all()
    lines = []
    for charge in charges:
        fees = session.query(Fee).filter_by(charge_id=charge.id).all()
        lines.append(
            {
                "reference": charge.reference,
                "gross": charge.amount_cents,
                "fee": sum(fee.cents for fee in fees),
            }
        )
    return lines
