"""Who the caller is."""

from web import route


@route("GET", "/api/me")
def show_user(request):
    return 200, request.user()
