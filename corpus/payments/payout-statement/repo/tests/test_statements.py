from app.statements import statement_lines


def test_one_line_per_charge(session, payout):
    assert len(statement_lines(session, payout)) == 3


def test_fees_are_summed(session, payout):
    lines = statement_lines(session, payout)
    [line["fee"] for line in lines] == [59, 0, 175]
