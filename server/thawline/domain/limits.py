"""What one call or record may hold. Lengths are in characters."""

from thawline.domain.clock import MINUTE

ID_LENGTH = 256
TITLE_LENGTH = 1_000
TEXT_LENGTH = 50_000
VALUE_LENGTH = 2_000  # an attribute, a context value, an interest or an image URI
FIELDS = 100  # the attributes, categories, interests or context keys of one record
EMBEDDING_SIZE = 4_096

BODY_BYTES = 4 * 2**20  # of an HTTP request once it is decompressed, like gRPC's own limit
JSON_ARRAYS = 200_000  # in one body, counted by their brackets
BATCH_SIZE = 10_000  # events, items or users in one write
BATCH_REQUESTS = 500
BATCH_COUNT = 20_000  # items over all the lists of one batch, to stay within gRPC's 4 MiB
COUNT = 500
FIELD_BYTES = 32 * 2**20  # of the items' fields in one response
ITEM_LIST = 10_000  # excluded, candidate or recent items
FEED_LENGTH = 1_000
FILTER_LENGTH = 4_000
FILTER_DEPTH = 20
RULES = 10  # in one request, since each may ask the strategies again
SEGMENT_PRODUCTS = 1_000  # in one message
TOKEN_BODY_BYTES = 64 * 1024
TOKEN_CALL_COST = 100  # events, or plain lists, in one call with a token

# Decay runs from the newest event, so one event from the future would age all the others.
CLOCK_SKEW = 15 * MINUTE
