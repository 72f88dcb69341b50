"""The standard event types, and their names in GA4, Segment, other recommenders and shop exports.

Events are stored under the name that they came with, and understood when they are read.
"""

import zlib
from functools import lru_cache

from thawline.domain.records import CLICK, DWELL, IMPRESSION, PURCHASE, RATING, RETURN, WATCH

SEPARATORS = " _-"
"""Ignored in a name, so `Add To Cart`, `add-to-cart` and `addtocart` are one type."""

SYNONYMS = {
    CLICK: "clicks clicked tap select_item select_content select_promotion product_clicked "
    "promotion_clicked product_click item_click",
    "view": "views viewed pv page_view page_viewed view_item item_view item_viewed product_view "
    "product_viewed viewed_product view_product view_content detail detail_view detail_page_view "
    "visit open read view_cart cart_viewed",
    "play": "played listen stream download install media_play video_start video_complete "
    "media_complete video_playback_started video_playback_completed video_content_started "
    "video_content_completed",
    WATCH: "watched view_portion video_progress",
    DWELL: "dwell_time time_spent",
    RATING: "ratings rate rated review reviewed product_reviewed",
    "like": "likes liked love upvote thumbs_up thumb_up star starred",
    "bookmark": "bookmarked save saved fav favorite favourite favorited follow subscribe wishlist "
    "add_to_wishlist product_added_to_wishlist add_to_list watchlist add_to_watchlist",
    "share": "shared repost retweet product_shared cart_shared",
    "comment": "commented comment_created reply",
    "add_to_cart": "cart carts cart_add cart_addition added_to_cart add_to_basket add_to_bag "
    "product_added product_added_to_cart wishlist_product_added_to_cart",
    "checkout": "begin_checkout checkout_started started_checkout initiate_checkout "
    "add_payment_info add_shipping_info payment_info_entered checkout_step_viewed "
    "checkout_step_completed",
    PURCHASE: "purchases purchased buy bought order orders ordered sale transaction "
    "order_completed completed_order placed_order order_placed ordered_product "
    "product_purchased purchase_complete checkout_completed ecommerce_purchase in_app_purchase",
    "dislike": "dislikes disliked not_interested downvote thumbs_down thumb_down hide hidden "
    "dismiss dismissed block report show_less",
    RETURN: "returns returned refund refunded order_refunded refunded_order product_returned",
    "skip": "skipped",
    IMPRESSION: "impressions product_impression item_impression view_item_list "
    "product_list_viewed view_promotion promotion_viewed view_search_results collection_viewed "
    "product_list_filtered show shown display displayed expose exposure",
    "unlike": "unliked remove_like unstar unvote",
    "unbookmark": "remove_bookmark unsave unfav unfavorite unfavourite unfollow unsubscribe "
    "remove_from_wishlist product_removed_from_wishlist remove_from_list remove_from_watchlist",
    "remove_from_cart": "cart_remove removed_from_cart remove_from_basket remove_from_bag "
    "product_removed product_removed_from_cart",
    "cancel_order": "cancel cancelled canceled cancellation order_cancelled order_canceled "
    "cancelled_order",
    "undislike": "remove_dislike unhide unblock",
    "unrate": "remove_rating delete_rating",
}

UNDOES = {
    "unlike": "like",
    "unbookmark": "bookmark",
    "remove_from_cart": "add_to_cart",
    "cancel_order": PURCHASE,
    "undislike": "dislike",
    "unrate": RATING,
}

REVERSALS = RETURN, "cancel_order"
ORDERING = PURCHASE, *REVERSALS
"""The types whose value is money: what a line of an order cost, or what was paid back."""

NOT_INTERACTIONS = (IMPRESSION, RETURN, *UNDOES)

_NO_SEPARATORS = str.maketrans("", "", SEPARATORS)


@lru_cache(maxsize=1024)
def normalised(event_type: str) -> str:
    return event_type.lower().translate(_NO_SEPARATORS)


def spellings(*event_types: str) -> list[str]:
    """The normalised names that these cover. Only a standard type covers its synonyms."""
    names = " ".join(SYNONYMS.get(name, "") for name in event_types).split()
    return [normalised(name) for name in (*event_types, *names)]


_STANDARD = {name: standard for standard in SYNONYMS for name in spellings(standard)}
_ACTIONS = {IMPRESSION: 0, RETURN: 0, CLICK: 1}
for _code, (_undoing, _undone) in enumerate(UNDOES.items(), 2):
    _ACTIONS |= {_undone: _code, _undoing: -_code}
_ACTIONS = {name: code for code, name in enumerate(SYNONYMS, len(UNDOES) + 2)} | _ACTIONS
_TYPES = {code: name for name, code in _ACTIONS.items()} | {0: RETURN}
_FIRST_CUSTOM, _MAX_TYPES = 100, 10_000


@lru_cache(maxsize=1024)
def standard_type(event_type: str) -> str:
    """The standard name of an event type, such as "purchase" for "transaction", or else its own."""
    return _STANDARD.get(normalised(event_type), event_type)


@lru_cache(maxsize=1024)
def happens_together(event_type: str) -> bool:
    """Whether a user gives several at once, as with onboarding picks or the lines of an order."""
    return standard_type(event_type) in ("like", "bookmark", RATING, "checkout", PURCHASE)


@lru_cache(maxsize=1024)
def action(event_type: str) -> int:
    """A type's code, above 0 for an interaction. An undoing has minus that of what it undoes."""
    if (code := _ACTIONS.get(standard_type(event_type))) is None:
        code = _FIRST_CUSTOM + zlib.crc32(normalised(event_type).encode())
        if len(_TYPES) < _MAX_TYPES:
            _TYPES.setdefault(code, event_type)
    return code


def type_of(code: int) -> str:
    """The standard name behind an `action`, or another type's own as it was first spelt."""
    return _TYPES.get(code, "")
