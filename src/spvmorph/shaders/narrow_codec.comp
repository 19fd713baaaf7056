// Codes samples as saturated differences, in 8-bit and 16-bit arithmetic.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 4) in;
layout(set = 0, binding = 0, std140) uniform Params {
  float zero, one, two;
  int izero, ione, ten;
  uint uzero, uone, useed;
} p;
layout(set = 0, binding = 1, std430) buffer Data { uint v[256]; } data;

int8_t saturated(int16_t wide) { return int8_t(clamp(wide, int16_t(-128), int16_t(127))); }

uint8_t zigzag(int8_t delta) { return uint8_t(delta << 1) ^ uint8_t(delta >> 7); }

void main() {
  uint base = gl_LocalInvocationID.x * 16u;
  int16_t predicted = int16_t(p.izero);
  u16vec2 sums = u16vec2(p.uone, p.useed);
  for (uint i = 0u; i < 4u; i++) {
    i8vec4 samples = unpack8(int(data.v[base + i]));
    u8vec4 codes = u8vec4(0);
    for (int lane = p.izero; lane < 4; lane++) {
      int8_t delta = saturated(int16_t(samples[lane]) - predicted);
      predicted += int16_t(delta / int8_t(3)) * int16_t(2);
      codes[lane] = zigzag(delta);
      sums.x = (sums.x + uint16_t(codes[lane])) % uint16_t(251);
      sums.y = sums.y * uint16_t(40503) + sums.x;
    }
    if (codes.x > codes.w) codes = codes.wzyx - u8vec4(200);
    data.v[base + 4u + i] = pack32(max(codes, u8vec4(sums, sums >> uint16_t(8)) & uint8_t(63)));
  }
  data.v[base + 8u] = pack32(sums);
  data.v[base + 9u] = uint(int(-abs(predicted)));
}
