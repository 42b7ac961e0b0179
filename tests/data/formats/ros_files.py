"""Recordings written by `rosbags` and by MCAP's own writers, whose values tell their time."""

import io

import numpy as np
from mcap_ros2.writer import Writer as McapWriter
from PIL import Image
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

TYPES = get_typestore(Stores.ROS2_HUMBLE)
START = 1_700_000_000 * 10**9
MILLISECOND = 10**6
HEIGHT, WIDTH = 24, 32
STORAGES = ("sqlite3", "mcap", "file")


def make(kind, **members):
    package, name = kind.split("/")
    return TYPES.types[f"{package}/msg/{name}"](**members)


def header(ms):
    seconds, nanoseconds = divmod(START + ms * MILLISECOND, 10**9)
    stamp = make("builtin_interfaces/Time", sec=seconds, nanosec=nanoseconds)
    return make("std_msgs/Header", stamp=stamp, frame_id="base")


def joints(ms, **positions):
    nothing, values = np.empty(0), np.array(list(positions.values()), float)
    members = {"position": values, "velocity": nothing, "effort": nothing}
    return make("sensor_msgs/JointState", header=header(ms), name=list(positions), **members)


def twist(x):
    linear, angular = (make("geometry_msgs/Vector3", x=v, y=0.0, z=0.0) for v in (x, -x))
    return make("geometry_msgs/Twist", linear=linear, angular=angular)


def image(ms, pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    return make(
        "sensor_msgs/Image",
        header=header(ms),
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding=encoding,
        is_bigendian=int(pixels.dtype.byteorder == ">"),
        step=rows.shape[1],
        data=rows.ravel(),
    )


def compressed(ms, pixels, words, prefix=b""):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    data = np.frombuffer(prefix + file.getvalue(), np.uint8)
    return make("sensor_msgs/CompressedImage", header=header(ms), format=words, data=data)


def picture(ms):
    """Red tells the time, and blue rises to the right."""
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    pixels[..., 0], pixels[..., 2] = ms // 10, 4 * np.arange(WIDTH)
    return pixels


def depth(ms):
    return (ms + 300 * np.indices((HEIGHT, WIDTH))[0]).astype(np.uint16)


def session(end=1000, offset=0.0):
    """List (topic, milliseconds, message) of a robot whose topics run at different rates."""
    messages = [("/task", 0, make("std_msgs/String", data="stack the cups"))]
    for ms in range(0, end + 1, 20):
        messages.append(("/joint_states", ms, joints(ms, pan=offset + ms / 1000, lift=-ms / 1000)))
    for ms in range(30, end + 31, 50):
        messages.append(("/cmd_vel", ms, twist(offset + ms / 1000)))
    for ms in range(0, end + 41, 40):
        messages.append(("/front/image_raw", ms, image(ms, picture(ms)[..., ::-1].copy(), "bgr8")))
        messages.append(("/wrist/compressed", ms, compressed(ms, picture(ms), "png")))
        messages.append(("/front/depth", ms, image(ms, depth(ms), "16UC1")))
    return messages


def write(path, messages, storage="mcap"):
    """Write a bag with one of ROS 2's storages, or with `file` a single MCAP file."""
    messages = sorted(messages, key=lambda message: message[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    kinds = {topic: message.__msgtype__ for topic, _, message in messages}
    if storage == "file":
        with McapWriter(str(path := path.with_suffix(".mcap"))) as writer:
            schemas = {
                topic: writer.register_msgdef(kind, TYPES.generate_msgdef(kind, ros_version=2)[0])
                for topic, kind in kinds.items()
            }
            for topic, ms, message in messages:
                time = START + ms * MILLISECOND
                writer.write_message(topic, schemas[topic], _plain(message), time, time)
        return path
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()]) as bag:
        links = {t: bag.add_connection(t, kind, typestore=TYPES) for t, kind in kinds.items()}
        for topic, ms, message in messages:
            data = TYPES.serialize_cdr(message, kinds[topic])
            bag.write(links[topic], START + ms * MILLISECOND, data)
    return path


def _plain(value):
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.dtype == np.uint8 else value.tolist()
    if hasattr(value, "__msgtype__"):
        return {name: _plain(member) for name, member in vars(value).items()}
    return value
