"""A cantilever beam with a load at its tip. Replace it with your own model."""

LENGTH = 1.5  # m
LOAD = 5000.0  # N
MODULUS = 210e9  # Pa
DENSITY = 7850.0  # kg/m3


def simulate(width: float, height: float) -> dict[str, float]:
    """Takes the study's variables by name (mm), and returns its outputs by name."""
    b, h = width / 1000, height / 1000
    inertia = b * h**3 / 12
    return {
        "mass": DENSITY * LENGTH * b * h,  # kg
        "deflection": 1000 * LOAD * LENGTH**3 / (3 * MODULUS * inertia),  # mm
        "stress": LOAD * LENGTH * (h / 2) / inertia / 1e6,  # MPa
    }
