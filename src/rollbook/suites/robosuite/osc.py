"""The torques of operational space control (Khatib, 1987) with robosuite's gains, compiled.

For a fixed arm of N joints with the mass matrix M and the hand's Jacobian J, and A = J M⁻¹ Jᵀ:

    torques = Jᵀ A⁻¹ (wanted acceleration of the hand - J a) + M a + gravity and Coriolis forces

where a, an acceleration of the joints towards their first positions, acts only in the null space.
"""

import math

from rollbook.core.episode import Array
from rollbook.kernels.compiler import inlined, kernel

_REST_STIFFNESS = 10.0
_REST_DAMPING = 2 * math.sqrt(_REST_STIFFNESS)
_SINGULAR = 1e-15  # a pivot below this share of the largest counts as none, as in numpy's pinv

# The rows of `joints`, which are (N,) indices, and of `vectors`, which are (N,) floats.
QPOS, DOF, ACTUATOR = range(3)
POSITION, VELOCITY, REST, LOWEST, HIGHEST, _TO_REST, _COLUMN, VECTORS = range(8)
# The rows of `frames`, (2, 4, 3): a rotation matrix, and below it a position.
HAND, GOAL = range(2)
# The rows of `twists`, (6,) each: three numbers of translation, then three of rotation.
STIFFNESS, DAMPING, SPEED, _WANTED, _FELT, TWISTS = range(6)


@kernel
def measure(
    joints: Array,
    site: int,
    root: int,
    site_xpos: Array,
    site_xmat: Array,
    subtree_com: Array,
    cdof: Array,
    sparse_mass: Array,
    dof_address: Array,
    dof_parent: Array,
    qpos: Array,
    qvel: Array,
    vectors: Array,
    frames: Array,
    twists: Array,
    jacobian: Array,
    mass: Array,
) -> None:
    """Fill in where the arm is, its Jacobian, (6, N), and its mass matrix, from MuJoCo's arrays.

    The arm's degrees of freedom follow each other. `root` is the first body of its tree.
    """
    for row in range(3):
        frames[HAND, 3, row] = site_xpos[site, row]
        for column in range(3):
            frames[HAND, row, column] = site_xmat[site, 3 * row + column]
    twists[SPEED] = 0.0
    for joint in range(joints.shape[1]):
        dof = joints[DOF, joint]
        vectors[POSITION, joint], vectors[VELOCITY, joint] = qpos[joints[QPOS, joint]], qvel[dof]
        for axis in range(3):
            second, third = (axis + 1) % 3, (axis + 2) % 3
            jacobian[3 + axis, joint] = cdof[dof, axis]
            jacobian[axis, joint] = (
                cdof[dof, 3 + axis]
                + cdof[dof, second] * (site_xpos[site, third] - subtree_com[root, third])
                - cdof[dof, third] * (site_xpos[site, second] - subtree_com[root, second])
            )
        for axis in range(6):
            twists[SPEED, axis] += jacobian[axis, joint] * qvel[dof]
        address, other = dof_address[dof], dof
        while other >= joints[DOF, 0]:
            earlier = other - joints[DOF, 0]
            mass[joint, earlier] = mass[earlier, joint] = sparse_mass[address]
            address, other = address + 1, dof_parent[other]


@kernel
def steer(
    joints: Array,
    is_uncoupled: bool,
    vectors: Array,
    frames: Array,
    twists: Array,
    jacobian: Array,
    mass: Array,
    mobility: Array,
    factors: Array,
    bias: Array,
    ctrl: Array,
) -> None:
    """Write the arm's torques into `ctrl`. `mobility`, which is A, and `factors` are scratch space.

    If `is_uncoupled`, the force and the torque on the hand are each worked out without the other.
    """
    count = joints.shape[1]
    wanted, felt, to_rest, column = (
        twists[_WANTED],
        twists[_FELT],
        vectors[_TO_REST],
        vectors[_COLUMN],
    )
    for axis in range(3):
        second, third, turn = (axis + 1) % 3, (axis + 2) % 3, 0.0
        for side in range(3):
            turn += frames[HAND, second, side] * frames[GOAL, third, side]
            turn -= frames[HAND, third, side] * frames[GOAL, second, side]
        wanted[axis], wanted[3 + axis] = frames[GOAL, 3, axis] - frames[HAND, 3, axis], turn / 2
    for joint in range(count):
        way = vectors[REST, joint] - vectors[POSITION, joint]
        to_rest[joint] = _REST_STIFFNESS * way - _REST_DAMPING * vectors[VELOCITY, joint]
    _factorise(mass, 0, count, factors)
    for axis in range(6):
        wanted[axis] *= twists[STIFFNESS, axis]
        wanted[axis] -= twists[DAMPING, axis] * twists[SPEED, axis]
        felt[axis] = _dot(jacobian[axis], to_rest)
        for joint in range(count):
            column[joint] = jacobian[axis, joint]
        _solve(factors, 0, count, column)
        for other in range(6):
            mobility[other, axis] = _dot(jacobian[other], column)
    _factorise(mobility, 0, 6, factors)
    _solve(factors, 0, 6, felt)
    if is_uncoupled:
        for first in range(0, 6, 3):
            _factorise(mobility, first, first + 3, factors)
            _solve(factors, first, first + 3, wanted)
    else:
        _solve(factors, 0, 6, wanted)
    for joint in range(count):
        torque = bias[joints[DOF, joint]] + _dot(mass[joint], to_rest)
        for axis in range(6):
            torque += jacobian[axis, joint] * (wanted[axis] - felt[axis])
        ctrl[joints[ACTUATOR, joint]] = min(
            max(torque, vectors[LOWEST, joint]), vectors[HIGHEST, joint]
        )


@inlined
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@inlined
def _factorise(matrix: Array, first: int, stop: int, factors: Array) -> None:
    """Write the Cholesky factor of a diagonal block, with the inverses of its diagonal."""
    largest = 0.0
    for row in range(first, stop):
        largest = max(largest, matrix[row, row])
    for row in range(first, stop):
        for column in range(first, row + 1):
            rest = matrix[row, column]
            for earlier in range(first, column):
                rest -= factors[row, earlier] * factors[column, earlier]
            if column < row:
                factors[row, column] = rest * factors[column, column]
            else:
                factors[row, row] = 1 / math.sqrt(rest) if rest > _SINGULAR * largest else 0.0


@inlined
def _solve(factors: Array, first: int, stop: int, vector: Array) -> None:
    """Multiply part of `vector`, in place, by the inverse of the block that was factorised."""
    for row in range(first, stop):
        for earlier in range(first, row):
            vector[row] -= factors[row, earlier] * vector[earlier]
        vector[row] *= factors[row, row]
    for row in range(stop - 1, first - 1, -1):
        for later in range(row + 1, stop):
            vector[row] -= factors[later, row] * vector[later]
        vector[row] *= factors[row, row]
