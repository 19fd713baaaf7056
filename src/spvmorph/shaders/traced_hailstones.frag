// Follows each pixel's hailstone sequence. The binary holds non-semantic debug information.
#version 450
layout(set = 0, binding = 0, std140) uniform Params {
  float zero, one, two;
  int izero, ione, ten;
  uint uzero, uone, useed;
} p;
layout(location = 0) out vec4 color;

struct Flight { uint height; uint peak; int steps; };

bool fall(inout Flight flight) {
  if (flight.height == p.uone) return false;
  if ((flight.height & 1u) == 0u) {
    int zeros = findLSB(flight.height);
    flight.height >>= zeros;
    flight.steps += zeros;
  } else {
    flight.height = 3u * flight.height + p.uone;
    flight.peak = max(flight.peak, flight.height);
    flight.steps++;
  }
  return true;
}

void main() {
  uvec2 at = uvec2(gl_FragCoord.xy) & 31u;
  Flight flight = Flight(at.x + 32u * at.y + p.uone, 0u, p.izero);
  uint last[2] = uint[2](0u, 0u);
  for (int i = 0; i < p.ten; i++) {
    last[i & 1] = flight.height;
    if (!fall(flight)) break;
  }
  color = vec4(float(flight.peak), float(flight.steps), float(last[0] ^ last[1]), p.one);
}
// The binary is that of glslang -gVS, less its folder names, and with version 100 of the set, which older tools read.
