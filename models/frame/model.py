"""A plane frame with rigid joints, by Euler-Bernoulli finite elements. After Song et al., Example 3.

The paper does not give the geometry; this one reproduces its Table 4 within 1%. Six groups of solid round
members have areas in cm², and 0 removes a group. Both loads, in kN, act at node P.
"""

import numpy as np

NODES = {
    "A": (-0.3, 0),
    "B": (0, 0),
    "C": (0.3, 0),
    "D": (-0.3, 0.3),
    "P": (0, 0.3),
    "H": (0.3, 0.3),
    "T": (0, 0.6),
}
CLAMPED = set("ABC")
GROUPS = (["BP"], ["DP", "PH"], ["DT", "TH"], ["AD", "CH"], ["AP", "CP"], ["PT"])
MODULUS = 100e9
# Millimetres that stand for the displacement of a frame that does not reach the ground.
MECHANISM = 1e5


def element(start, end, area):
    """The stiffness matrix of one member, in the frame's axes."""
    dx, dy = np.subtract(NODES[end], NODES[start])
    length = np.hypot(dx, dy)
    local = np.zeros((6, 6))
    local[np.ix_([0, 3], [0, 3])] = MODULUS * area / length * np.array([[1, -1], [-1, 1]])
    lever = np.array([1, length, 1, length])
    bending = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]) * np.outer(
        lever, lever
    )
    local[np.ix_([1, 2, 4, 5], [1, 2, 4, 5])] = MODULUS * area**2 / (4 * np.pi) / length**3 * bending
    rotation = np.kron(np.eye(2), np.array([[dx, dy, 0], [-dy, dx, 0], [0, 0, length]]) / length)
    return rotation.T @ local @ rotation


def simulate(a1, a2, a3, a4, a5, a6, vertical, horizontal):
    members = {
        ends: a * 1e-4
        for a, group in zip((a1, a2, a3, a4, a5, a6), GROUPS, strict=True)
        for ends in group
        if a > 0
    }
    joined = {"P"}
    for _ in NODES:
        joined |= {node for ends in members if joined & set(ends) for node in ends}
    if not joined & CLAMPED:
        return {"displacement": MECHANISM}

    rows = {node: [3 * i, 3 * i + 1, 3 * i + 2] for i, node in enumerate(NODES)}
    stiffness, force = np.zeros((21, 21)), np.zeros(21)
    for (start, end), area in members.items():
        stiffness[np.ix_(rows[start] + rows[end], rows[start] + rows[end])] += element(start, end, area)
    force[rows["P"]] = 1e3 * horizontal, -1e3 * vertical, 0
    free = [row for node in sorted(joined - CLAMPED) for row in rows[node]]
    moved = np.zeros(21)
    moved[free] = 1e3 * np.linalg.solve(stiffness[np.ix_(free, free)], force[free])
    return {"displacement": moved[rows["P"][0]] - 5 * moved[rows["P"][1]]}
