// Smooths a ring of numbers with a stencil whose shape is set by specialisation constants.
#version 450
layout(local_size_x = 4) in;
layout(set = 0, binding = 0, std140) uniform Params {
  float zero, one, two;
  int izero, ione, ten;
  uint uzero, uone, useed;
} p;
layout(set = 0, binding = 1, std430) buffer Data { uint v[256]; } data;
layout(constant_id = 0) const int RADIUS = 2;
layout(constant_id = 1) const uint SHIFT = 3u;
layout(constant_id = 2) const bool WRAPS = true;
layout(constant_id = 3) const int MODE = -1;
const int TAPS = 2 * RADIUS + 1;
const uint MASK = ~(~0u << SHIFT);
const ivec3 SLOPES = ivec3(RADIUS, -TAPS / 2, MODE >> 1).zxy * 3;
const bool IS_UNEVEN = TAPS % 3 != 0, IS_STEEP = MODE > RADIUS;
const bool ROUNDS = IS_UNEVEN ^^ IS_STEEP;
const int BIAS = ROUNDS ? int(MASK >> 1) : SLOPES.y;

int tap(uint base, int at) {
  if (!WRAPS && (at < 0 || at > int(MASK))) return p.izero;
  return int(data.v[base + (uint(at) & MASK & 7u)] & 1023u);
}

void main() {
  uint base = gl_LocalInvocationID.x * 16u;
  int weights[TAPS];
  for (int i = 0; i < TAPS; i++) weights[i] = TAPS - abs(i - RADIUS) + SLOPES[i % 3];
  for (int at = p.izero; at < 4; at++) {
    int sum = BIAS;
    for (int i = -RADIUS; i <= RADIUS; i++) sum += weights[i + RADIUS] * tap(base, 2 * at + i);
    switch (MODE + (at & p.ione)) {
      case -1: sum = -sum;
      case 0: sum >>= SHIFT; break;
      default: sum = SLOPES.z;
    }
    data.v[base + 8u + uint(at)] = uint(sum);
  }
}
