from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class User(_message.Message):
    __slots__ = ("user_id", "profile", "interests", "clear", "interaction_count", "recent_interests", "long_term_interests", "interest_shift")
    class RecentInterestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class LongTermInterestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    INTERESTS_FIELD_NUMBER: _ClassVar[int]
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    INTERACTION_COUNT_FIELD_NUMBER: _ClassVar[int]
    RECENT_INTERESTS_FIELD_NUMBER: _ClassVar[int]
    LONG_TERM_INTERESTS_FIELD_NUMBER: _ClassVar[int]
    INTEREST_SHIFT_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    profile: _struct_pb2.Struct
    interests: _containers.RepeatedScalarFieldContainer[str]
    clear: _containers.RepeatedScalarFieldContainer[str]
    interaction_count: int
    recent_interests: _containers.ScalarMap[str, float]
    long_term_interests: _containers.ScalarMap[str, float]
    interest_shift: InterestShift
    def __init__(self, user_id: _Optional[str] = ..., profile: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., interests: _Optional[_Iterable[str]] = ..., clear: _Optional[_Iterable[str]] = ..., interaction_count: _Optional[int] = ..., recent_interests: _Optional[_Mapping[str, float]] = ..., long_term_interests: _Optional[_Mapping[str, float]] = ..., interest_shift: _Optional[_Union[InterestShift, _Mapping]] = ...) -> None: ...

class InterestShift(_message.Message):
    __slots__ = ("kind", "old_interest", "new_interest", "time", "distance")
    KIND_FIELD_NUMBER: _ClassVar[int]
    OLD_INTEREST_FIELD_NUMBER: _ClassVar[int]
    NEW_INTEREST_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    DISTANCE_FIELD_NUMBER: _ClassVar[int]
    kind: str
    old_interest: str
    new_interest: str
    time: _timestamp_pb2.Timestamp
    distance: float
    def __init__(self, kind: _Optional[str] = ..., old_interest: _Optional[str] = ..., new_interest: _Optional[str] = ..., time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., distance: _Optional[float] = ...) -> None: ...

class UpsertUsersRequest(_message.Message):
    __slots__ = ("users",)
    USERS_FIELD_NUMBER: _ClassVar[int]
    users: _containers.RepeatedCompositeFieldContainer[User]
    def __init__(self, users: _Optional[_Iterable[_Union[User, _Mapping]]] = ...) -> None: ...

class UpsertUsersResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetUserRequest(_message.Message):
    __slots__ = ("user_id",)
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    def __init__(self, user_id: _Optional[str] = ...) -> None: ...

class MergeUsersRequest(_message.Message):
    __slots__ = ("anonymous_id", "user_id")
    ANONYMOUS_ID_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    anonymous_id: str
    user_id: str
    def __init__(self, anonymous_id: _Optional[str] = ..., user_id: _Optional[str] = ...) -> None: ...

class MergeUsersResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeleteUserRequest(_message.Message):
    __slots__ = ("user_id",)
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    def __init__(self, user_id: _Optional[str] = ...) -> None: ...

class DeleteUserResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
