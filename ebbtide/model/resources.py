"""Amounts of CPU, memory and GPUs."""

from typing import NamedTuple, Self

from ebbtide.model.units import format_cpu, format_size


class Shape(NamedTuple):
    """What a job needs or an instance has: thousandths of a CPU, bytes, and devices."""

    cpu: int
    memory: int = 0
    gpus: int = 0

    def fits(self, room: "Shape") -> bool:
        return self.cpu <= room.cpu and self.memory <= room.memory and self.gpus <= room.gpus

    def minus(self, other: "Shape", times: int = 1) -> "Shape":
        return Shape(self.cpu - other.cpu * times, self.memory - other.memory * times, self.gpus - other.gpus * times)

    def times_in(self, room: "Shape") -> int:
        return max(0, min(have // need for need, have in zip(self, room, strict=True) if need))

    @property
    def key(self) -> str:
        return f"{self.cpu}:{self.memory}:{self.gpus}"

    @classmethod
    def from_key(cls, key: str) -> Self:
        return cls(*map(int, key.split(":")))

    def __str__(self) -> str:
        memory = f", {format_size(self.memory)}" if self.memory else ""
        return f"{format_cpu(self.cpu)} CPU{memory}" + (f", {self.gpus} GPU" if self.gpus else "")
