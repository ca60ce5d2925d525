from flask import Flask

from app.views import support
from app.webhooks import hooks


def create_app(settings):
    app = Flask(__name__)
    app.config.from_object(settings)
    app.register_blueprint(support)
    app.register_blueprint(hooks)
    return app
