"""What a shop learns from its orders."""

from thawline_plugins.orders.basket import Basket
from thawline_plugins.orders.buy_again import BuyAgain

__all__ = ["Basket", "BuyAgain"]
