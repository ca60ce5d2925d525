from functools import wraps

from flask import abort, g, session


def login_required(view):
    @wraps(view)
    def guarded(**arguments):
        g.merchant_id = session.get("merchant_id") or abort(401)
        return view(**arguments)

    return guarded
