"""A PID's gains in the user's units, in the forms that controllers ask for."""

from dataclasses import dataclass

from fewtrial.signals import Signal


@dataclass(frozen=True)
class PID:
    """u = Kp (b r - y) + Ki / s (r - y) - Kd s / (1 + Tf s) y, by backward differences. Printing it gives each form.

    Times are in seconds, or in steps if the period is not known.

    Attributes:
        weight: b, the setpoint's share in the proportional term.
        tt: The time in which back-calculation unwinds the integral while the action is at a limit. If None,
            the integral is clamped to the action's limits, as in Arduino's PID library.
        span: From the action's low limit to its high one.
    """

    column: Signal
    action: Signal
    kp: float
    ti: float
    td: float
    tf: float
    weight: float
    tt: float | None
    span: float
    period: float | None

    @property
    def ki(self) -> float:
        return self.kp / self.ti

    @property
    def kd(self) -> float:
        return self.kp * self.td + 0.0  # never -0

    @property
    def band(self) -> float:
        """The proportional band: the error, in the column's unit, that moves the action through its whole span."""
        return self.span / abs(self.kp)

    @property
    def per_sample(self) -> tuple[float, float, float]:
        """Kp, Ki and Kd for code that sums errors and subtracts readings, with no time in it."""
        return self.kp, self.ki * (self.period or 1), self.kd / (self.period or 1)

    @property
    def title(self) -> str:
        return f"{self.action.label} from {self.column.label}"

    def forms(self) -> dict[str, str]:
        """Each form's name, and its gains as text."""
        s, gains = "s" if self.period else "steps", "Kp = {:.4g}, Ki = {:.4g}, Kd = {:.4g}".format
        forms = {
            "Parallel": f"{gains(self.kp, self.ki, self.kd)}, with time in {s}",
            "Standard": f"Kp = {self.kp:.4g}, Ti = {self.ti:.4g} {s}, Td = {self.td:.4g} {s}",
            "Proportional band": f"{self.band:.4g} {self.column.unit}".strip()
            + f"; the action {'falls' if self.kp > 0 else 'rises'} as the reading rises",
        }
        if self.tt is not None:
            smoothed = (
                f"Tf = {self.tf:.4g} {s}, or N = {self.td / self.tf:.3g}" if self.td else "no derivative"
            )
            return forms | {
                "Derivative's filter": smoothed,
                "Setpoint weight": f"b = {self.weight:.3g}",
                "Anti-windup": f"back-calculation, Tt = {self.tt:.4g} {s}",
            }
        forms["Per sample"] = gains(*self.per_sample)
        forms["Proportional on"] = "the error" if self.weight else "the measurement"
        milliseconds = 1000 * (self.period or 0)
        # The library counts whole milliseconds, in an int that has 16 bits on an AVR.
        if 1 <= milliseconds < 2**15 and abs(milliseconds / round(milliseconds) - 1) < 0.01:
            sizes = ", ".join(f"{abs(gain):.4g}" for gain in (self.kp, self.ki, self.kd))
            modes = f"P_ON_{'E' if self.weight else 'M'}, {'DIRECT' if self.kp > 0 else 'REVERSE'}"
            forms["Arduino PID_v1"] = (
                f"PID pid(&input, &output, &setpoint, {sizes}, {modes}); pid.SetSampleTime({milliseconds:.0f});"
            )
        return forms

    def __str__(self) -> str:
        return "\n".join([f"{self.title}:", *(f"  {name}: {text}" for name, text in self.forms().items())])
