// Scans nibbles as tokens, with switches that fall through and exits from several levels at once.
#version 450
layout(local_size_x = 4) in;
layout(set = 0, binding = 0, std140) uniform Params {
  float zero, one, two;
  int izero, ione, ten;
  uint uzero, uone, useed;
} p;
layout(set = 0, binding = 1, std430) buffer Data { uint v[256]; } data;

uint scan(uint base, inout uint at, inout int depth) {
  uint value = p.uzero;
  do {
    uint symbol = data.v[base + (at >> 3)] >> (4u * (at & 7u)) & 15u;
    at++;
    switch (symbol) {
      case 15u: depth++;
      case 14u: value += 100u;
      default: value = value * 3u + symbol; break;
      case 0u: continue;
      case 1u:
        if (depth == p.izero) return value ^ p.useed;
        depth--;
      case 2u:
      case 3u:
        for (uint bit = p.uone; bit < 16u; bit <<= 1) {
          switch (int(value & bit) - 2) {
            case -2: continue;
            case 6: return value + bit;
            case 0: value ^= 5u;
            case 2: value += bit;
          }
          if (value % 3u == 0u) break;
        }
    }
    if (value > 5000u) break;
  } while (at < 40u);
  return value;
}

void main() {
  uint base = gl_LocalInvocationID.x * 16u;
  uint at = p.uzero, count = 0u;
  int depth = p.izero;
  while (at < 40u && count < 6u) data.v[base + 8u + count++] = scan(base, at, depth);
  data.v[base + 15u] = at << 8 | uint(depth);
}
