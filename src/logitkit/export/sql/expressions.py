"""NumPy's arithmetic in SQL, with NULL for NaN.

Infinities are kept, since clip(log(0), -5, 5) is a number. No engine is asked for anything that it
would refuse: all refuse or lose log(0), and PostgreSQL stops at any overflow or underflow.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial

from logitkit.arrays import Floats
from logitkit.export.sql.cte import Steps, join_in_groups
from logitkit.export.sql.dialects import DUCKDB, POSTGRES, SQLITE

# Logarithms of the largest and smallest numbers, a little inside their range.
_LOG_MAX, _LOG_MIN = "709.78", "-744"
# A term beyond this counts as infinite, so that a sum of terms cannot overflow.
_LARGEST_TERM = 1e302


class Arithmetic:
    """The operations of a formula, in SQL.

    Arguments and results are constants, or the names that `let` gives to a query's values. A
    named value is a column of one step of the query, so its text is not repeated.
    """

    def __init__(self, steps: Steps) -> None:
        self.dialect, self.let, self.number = steps.dialect, steps.let, steps.dialect.number
        self.zero, self.one, self.inf = map(self.number, (0, 1, math.inf))
        self._traps = self.dialect is POSTGRES  # whether an overflow or underflow is an error
        self.operations: dict[str, Callable[..., str]] = {
            "+": self.add,
            "-": self.subtract,
            "*": self.multiply,
            "/": self.divide,
            "//": self._floor_divide,
            "%": self._modulo,
            "negative": lambda a: self.let(f"-{a}"),
            "square": lambda a: self.multiply(a, a),
            "sqrt": lambda a: self.let(f"CASE WHEN {a} >= 0 THEN sqrt({a}) END"),
            "sign": lambda a: self.let(f"CAST(sign({a}) AS {self.dialect.double})"),
            "power": self.power,
            "exp": self.exp,
            "exp2": partial(self.power, self.number(2)),
            "exp10": partial(self.power, self.number(10)),
            "expm1": self._expm1,
            "log": self._log,
            "log2": partial(self._log_to_base, 2),
            "log10": partial(self._log_to_base, 10),
            "log1p": self._log1p,
            "minimum": self._minimum,
            "maximum": self._maximum,
            "clip": self.clip,
            "and": lambda a, b: self._test(f"{a} <> 0 AND {b} <> 0", a, b),
            "or": lambda a, b: self._test(f"{a} <> 0 OR {b} <> 0", a, b),
            "not": lambda a: self._test(f"{a} = 0", a),
            **{name: partial(self._call, name) for name in ("abs", "ceil", "floor", "tanh")},
            **{name: partial(self._call, name) for name in ("sin", "cos", "tan")},
            **{sign: partial(self._compare, sign) for sign in ("<", "<=", ">", ">=", "!=")},
            "==": partial(self._compare, "="),
        }

    def finite(self, a: str) -> str:
        """The value, or NULL if it is infinite."""
        return self.let(f"CASE WHEN abs({a}) < {self.inf} THEN {a} END")

    def greatest(self, values: Sequence[str]) -> str:
        """The greatest value. Engines disagree on what a NULL among them does."""
        function = self.dialect.greatest
        return self.let(join_in_groups(values, lambda group: f"{function}({', '.join(group)})"))

    def lookup(self, position: str, values: Floats) -> str:
        """SQL for the value at a position, and for zero at any other."""
        arms = [f"WHEN {i} THEN {self.number(x)}" for i, x in enumerate(values.tolist()) if x]
        return f"CASE {position} {' '.join(arms)} ELSE {self.zero} END" if arms else self.zero

    def shift(self, a: str, centre: float) -> str:
        """`a - centre`, which only a huge centre can make overflow."""
        if abs(centre) > 1e290:
            return self.subtract(a, self.number(centre))
        return self.let(f"{a} - {self.number(centre)}") if centre else a

    def term(self, coef: float, a: str) -> str:
        """SQL for a product that goes into a sum."""
        product = f"{self.number(coef)} * {a}"
        if not self._traps:
            return product
        least, most = 1e-300 / abs(coef), _LARGEST_TERM / abs(coef)
        return (
            f"CASE WHEN abs({a}) < {self.number(least)} THEN 0 WHEN abs({a}) > {self.number(most)} "
            f"THEN sign({a}) * {self.number(coef * math.inf)} ELSE {product} END"
        )

    def add(self, a: str, b: str) -> str:
        return self._sum(f"{a} + {b}", a, b, "=")

    def subtract(self, a: str, b: str) -> str:
        return self._sum(f"{a} - {b}", a, b, "<>")

    def _sum(self, sql: str, a: str, b: str, signs: str) -> str:
        """`signs` is the comparison of the two signs under which the result can overflow."""
        if self._traps:
            room = f"{self.number(sys.float_info.max)} - abs({b})"
            sql = (
                f"CASE WHEN sign({a}) {signs} sign({b}) AND abs({a}) > {room} AND {a} <> 0 "
                f"THEN sign({a}) * {self.inf} ELSE {sql} END"
            )
        return self._let_without_nan(sql)

    def multiply(self, a: str, b: str) -> str:
        size = f"{_log_size(a)} + {_log_size(b)}"
        return self._let_without_nan(self._in_range(f"{a} * {b}", size, f"sign({a}) * sign({b})"))

    def divide(self, a: str, b: str) -> str:
        # inf - inf would be NaN, which counts as the greatest number.
        size = f"nullif({_log_size(a)} - {_log_size(b)}, 'NaN')"
        quotient = self._in_range(f"{a} / {b}", size, f"sign({a}) * sign({b})")
        return self._let_without_nan(f"CASE WHEN {b} = 0 THEN {a} * {self.inf} ELSE {quotient} END")

    def power(self, a: str, b: str) -> str:
        size = self.multiply(b, self.let(_log_size(a)))
        value = self._in_range(f"power({a}, {b})", size, f"power(sign({a}), {b})")
        return self.let(
            f"CASE WHEN {b} = 0 OR {a} = 1 THEN {self.one} WHEN {a} = 0 AND {b} < 0 "
            f"THEN {self.inf} WHEN {a} >= 0 OR {b} = floor({b}) THEN {value} "
            f"WHEN {a} = -{self.inf} THEN power({self.inf}, {b}) END"
        )

    def exp(self, a: str) -> str:
        return self.let(self._in_range(f"exp({a})", a, "1"))

    def clip(self, a: str, lower: str, upper: str) -> str:
        return self._minimum(self._maximum(a, lower), upper)

    def _in_range(self, sql: str, log_size: str, sign: str) -> str:
        """`sql`, or infinity or zero where its logarithm, `log_size`, is out of range."""
        if not self._traps:
            return sql
        return (
            f"CASE WHEN {log_size} > {_LOG_MAX} THEN {sign} * {self.inf} "
            f"WHEN {log_size} < {_LOG_MIN} THEN 0 ELSE {sql} END"
        )

    def _let_without_nan(self, sql: str) -> str:
        return self.let(self.dialect.without_nan(sql))

    def _call(self, function: str, a: str) -> str:
        is_periodic = function in ("sin", "cos", "tan")  # engines refuse these of an infinity
        return self.let(f"{function}({self.finite(a) if is_periodic else a})")

    def _minimum(self, a: str, b: str) -> str:
        return self.let(f"CASE WHEN {a} <= {b} THEN {a} WHEN {a} > {b} THEN {b} END")

    def _maximum(self, a: str, b: str) -> str:
        return self.let(f"CASE WHEN {a} >= {b} THEN {a} WHEN {a} < {b} THEN {b} END")

    def _compare(self, sign: str, a: str, b: str) -> str:
        return self._test(f"{a} {sign} {b}", a, b)

    def _test(self, condition: str, *arguments: str) -> str:
        undefined = " OR ".join(f"{a} IS NULL" for a in arguments)
        return self.let(
            f"CASE WHEN {undefined} THEN NULL WHEN {condition} THEN {self.one} ELSE {self.zero} END"
        )

    def _log(self, a: str) -> str:
        return self.let(f"CASE WHEN {a} > 0 THEN ln({a}) WHEN {a} = 0 THEN -{self.inf} END")

    def _log_to_base(self, base: int, a: str) -> str:
        """A logarithm that is exact at powers of the base, so that floor(log10(1000)) is 3."""
        log = self.let(f"{self._log(a)} / {self.number(math.log(base))}")
        whole = self.let(f"round({log})")
        exact = self.power(self.number(base), whole)
        return self.let(f"CASE WHEN {exact} = {a} THEN {whole} ELSE {log} END")

    def _log1p(self, a: str) -> str:
        """Kahan's correction for what 1 + a rounds away; `_expm1` is its inverse."""
        u = self.shift(a, -1)
        log = self._log(u)
        return self.let(
            f"CASE WHEN {u} = 1 THEN {a} WHEN abs({a}) < 0.5 THEN {log} * {a} / ({u} - 1) "
            f"ELSE {log} END"
        )

    def _expm1(self, a: str) -> str:
        u = self.exp(a)
        return self.let(
            f"CASE WHEN {u} = 1 THEN {a} WHEN abs({a}) < 0.5 THEN ({u} - 1) * {a} / ln({u}) "
            f"ELSE {u} - 1 END"
        )

    def _modulo(self, a: str, b: str) -> str:
        rest = self._remainder(a, b)
        return self.let(f"CASE WHEN sign({rest}) = -sign({b}) THEN {rest} + {b} ELSE {rest} END")

    def _floor_divide(self, a: str, b: str) -> str:
        """Not floor(a / b), which makes 1 // 0.1 ten where Python makes it nine."""
        rest = self._remainder(a, b)
        times = self.divide(self.subtract(a, rest), b)
        return self.let(
            f"CASE WHEN {b} = 0 THEN {self.divide(a, b)} "
            f"WHEN sign({rest}) = -sign({b}) THEN round({times}) - 1 ELSE round({times}) END"
        )

    def _remainder(self, a: str, b: str) -> str:
        """C's fmod, which is exact."""
        a, b = self.finite(a), self.let(f"nullif({b}, 0)")
        if self.dialect is DUCKDB:
            return self.let(f"{a} % {b}")
        if self.dialect is SQLITE:
            return self.let(f"mod({a}, {b})")
        (top, high), (bottom, low) = self._binary_parts(a), self._binary_parts(b)
        rest = f"mod({top} * 2::numeric ^ ({high} - {low}), {bottom})::float8"
        return self.let(
            f"CASE WHEN abs({a}) < abs({b}) THEN {a} "
            f"ELSE sign({a}) * {rest} * 2::float8 ^ {low} END"
        )

    def _binary_parts(self, a: str) -> tuple[str, str]:
        """Whole m and e with |a| = m 2^e. PostgreSQL has no remainder of floats."""
        bits = self.let(f"('x' || encode(float8send(abs({a})), 'hex'))::bit(64)::bigint")
        exponent = f"greatest({bits} >> 52, 1)"
        return f"({bits} - (({exponent} - 1) << 52))", f"({exponent} - 1075)"


def _log_size(a: str) -> str:
    return f"ln(nullif(abs({a}), 0))"
