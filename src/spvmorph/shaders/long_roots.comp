// Mixes 64-bit numbers, and takes their square roots and signed digits (SPIR-V 1.0, with a BufferBlock).
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 4) in;
layout(set = 0, binding = 0, std140) uniform Params {
  float zero, one, two;
  int izero, ione, ten;
  uint uzero, uone, useed;
} p;
layout(set = 0, binding = 1, std430) buffer Data { uint v[256]; } data;

uint64_t mixed(uint64_t x) {
  x = (x ^ x >> 29) * 0xD1B54A32D192ED03ul;
  return (x << 23 | x >> 41) + uint64_t(p.useed);
}

uint64_t root(uint64_t rest) {
  uint64_t found = uint64_t(p.uzero), bit = 1ul << 62;
  do {
    bool fits = rest >= found + bit;
    if (fits) rest -= found + bit;
    found = (found >> 1) + (fits ? bit : 0ul);
  } while ((bit >>= 2) != 0ul);
  return found;
}

void main() {
  uint base = gl_LocalInvocationID.x * 16u;
  uint64_t x = mixed(pack64(uvec2(data.v[base], data.v[base + p.uone])));
  i64vec2 digits = i64vec2(int64_t(x) >> 1, -int64_t(x >> 20));
  for (uint i = 0u; i < 3u; i++) {
    i64vec2 rest = digits / (int64_t(p.ten) * 1000l);
    digits -= rest * 10000l;
    data.v[base + 2u + i] = uint(min(digits.x, digits.y) * sign(rest.x));
    digits = rest.yx;
  }
  uvec2 halves = unpack32(x % (root(x) + 0x100000000ul));
  data.v[base + 5u] = halves.x;
  data.v[base + 6u] = halves.y;
}
