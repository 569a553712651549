"""What a kubelet answers, as protocol buffers."""


def sized(number, *parts):
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    size, length = b"", len(data)
    while length > 127:
        size, length = size + bytes([length & 127 | 128]), length >> 7
    return bytes([number << 3 | 2]) + size + bytes([length]) + data


def pod(namespace, name, container, *devices):
    held = sized(2, sized(1, "nvidia.com/gpu"), *(sized(2, device) for device in devices))
    cpu = b"\x18\x85\x01"  # A number, which is to be passed over.
    return sized(1, sized(1, name), sized(2, namespace), sized(3, sized(1, container), cpu, held))
