"""What a column's name suggests. A hint counts only where the column's values agree with it."""

import re
from enum import Enum, auto

from ctr_infer.data.read.names import fold


def _any(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_CODE = _any("""
    ids? uid cid no code key zip cat cate category type class group genres? tags? brand shop store
    device page gender occupation country region city bin""")
_ENDS_LIKE_ID = _any("paid valid liquid rapid grid hybrid solid humid fluid")
_COUNTING = _any("n num number count cnt total")
_PREPOSITION = _any("per on in to of by from since at")
_REQUEST = _any("device page platform os browser app site channel query hour day weekday weekend")
_OFFER = _any("position pos rank slot placement price discount bid cost device")

# What users do. The second kind are also things that an offer or an account can be or have.
_REACTION = _any("""
    (?:dis|un)?like hate (?:un)?follow comment forward share repost retweet repl(?:y|ie) favou?rite
    fav collect bookmark save (?:addto)?cart purchase buy bought convert conversion click clk tapp?
    skipp? finish bounce engage (?:up|down)vote hide dismiss checkout refund""")
_DEED = _any("""
    watch play view listen read dwell stay scroll enter order pay paid install download complete
    completion engagement vote rated review subscribe book report return cancell? signup open conv
    visit gift label target outcome response reward feedback reaction""")
_ATTENTION = _any("watch play playback view listen read dwell stay scroll engage engagement linger")
_DURATION = _any("time duration dur ms msec millis milliseconds s secs? seconds mins? minutes")
_EXTENT = _any("ratio pct percent percentage fraction depth progress amount amt value usd eur")
_ENDING = "(?:e?d|ing)?"
_NOT_THIS_ROW = _any(r"""
    past prev previous prior last hist history historical recent since ago before already ever
    lifetime cum cumulative avg average mean median max total rate ctr cvr predicted pred expected
    estimated est prob p score can auto first \d+[dhwm] days? weeks? months?""")

_NO_EVENT = re.compile(
    r"(ad|item)?(imp|impr|impression|expos|exposure|exposed|expose|show|shown|display|displayed"
    r"|served)s?|skip(ped)?|ignored?|dismiss(ed)?|dislike[ds]?|neg(ative)?|return(ed)?|void(ed)?"
    r"|cancel(l?ed|lation)?|refund(ed)?|(not?|non|un)(click|buy|bought|purchas|conver|open)\w*"
)


class Hint(Enum):
    """Whether a name is that of something known only after an impression."""

    HONEST = auto()  # a position, a device, a price
    NONE = auto()
    MAYBE = auto()  # `is_paid`, `order_value`, `duration`
    REACTION = auto()  # `is_follow`, if it is a flag
    MEASURE = auto()  # `play_time_ms`, if it is a number from 0 up
    VERDICT = auto()  # `rating`, if it is not the item's own
    COUNT = auto()  # `likes`, if it is mostly 0


def _spaced(name: str) -> str:
    """`playTimeMs` and `play_time_ms` are "play time ms"."""
    words = re.findall(r"\d+[dhwm]\b|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.replace("_", " "))
    return " ".join(words).lower()


def _has(name: str, pattern: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", _spaced(name)))


def names_a_code(name: str) -> bool:
    """`brand_id` and `shopid`, but not `amount_unpaid`, `num_tags` or `time_on_page`."""
    is_counted = _has(name, rf"^{_COUNTING} \w+|\w+ {_PREPOSITION} {_CODE}$")
    is_id = _has(name, r"\w{3,}id$") and not _has(name, rf"\w*{_ENDS_LIKE_ID}$")
    return _has(name, "ids?$") or is_id or (_has(name, f"{_CODE}$") and not is_counted)


def names_the_request(name: str) -> bool:
    return _has(name, _REQUEST)


def names_a_quantity(name: str) -> bool:
    """How many of an item were bought."""
    return _has(name, r"\w*(?:quantity|qty)|units|pieces|pcs") and not _has(name, _NOT_THIS_ROW)


def names_a_deed(name: str) -> bool:
    """`clicks`, `was_opened` or `add_to_cart`, as the name of a column or as one of its values."""
    return _has(name, rf"(?:is|has)?(?:{_REACTION}|{_DEED})(?:s|e?d)?|accepted|success")


def names_no_event(name: str) -> bool:
    """`impression` or `refunded`: the user did nothing, or took it back."""
    return bool(_NO_EVENT.fullmatch(fold(name)))


def names_the_event(name: str) -> bool:
    """A column whose values say what happened."""
    kinds = "event|action|behaviou?r|interaction|activity|feedback|outcome|result|response|status"
    return _has(name, f"(?:{kinds})(?: ?(?:type|name|kind))?$") or _spaced(name) == "type"


def outcome_hint(name: str) -> Hint:
    subject = re.sub(" (?:on|in|per) .*", "", _spaced(name))  # `seconds_on_page` is no page
    is_honest = _has(subject, f"{_OFFER}|{_REQUEST}(?: (?:{_CODE}|name))?$")
    otherwise = Hint.HONEST if is_honest and not names_a_deed(name) else Hint.NONE
    if _has(name, f"{_NOT_THIS_ROW}|^(?:is )?in"):  # `in_cart` is how things stood
        return otherwise
    flag = "(?: (?:flag|flg|yn|ind|label))?$"
    measure = f"(?: ?(?:{_DURATION}|{_EXTENT}))+"
    patterns = {
        Hint.MEASURE: (
            rf"(?:{_ATTENTION}{_ENDING}|purchase|conversion|completion){measure}$|dwell$"
            rf"|(?:{_DURATION}|{_EXTENT}) ?(?:{_ATTENTION}e?d|spent)|time (?:on|in) (?:page|view)"
        ),
        Hint.REACTION: (
            rf"(?:is|was|did)?{_REACTION}(?:e?d)?{flag}|^(?:is |was )?(?:liked|clicked|purchased)"
        ),
        Hint.VERDICT: rf"^(?:user |given |star )?(?:rating|stars|revenue|gmv)(?:{measure})?$",
        Hint.COUNT: (
            rf"(?:{_REACTION}|{_DEED})(?:e?s| ?{_COUNTING})$|^{_COUNTING} (?:{_REACTION}|{_DEED})$"
        ),
        Hint.MAYBE: (
            rf"(?:is|was|did)?(?:{_DEED}|{_REACTION})(?:e?d)?(?:{measure})?{flag}"
            rf"|^(?:is |was )?(?:{_DEED}|{_REACTION})e?d"
            rf"|^(?:(?:session|call) )?(?:duration|elapsed|seconds|secs)(?:{measure})?$"
        ),
    }
    return next((hint for hint, pattern in patterns.items() if _has(name, pattern)), otherwise)
