// Walks a turtle from each pixel, in nested do-while loops with an unrolled remainder.
#version 450
layout(set = 0, binding = 0, std140) uniform Params {
  float zero, one, two;
  int izero, ione, ten;
  uint uzero, uone, useed;
} p;
layout(location = 0) out vec4 color;

ivec2 advance(ivec2 at, int heading) {
  switch (heading & 3) {
    case 0: at.x += 2;
    case 2: at.x -= p.ione; break;
    case 3: at.y -= 2;
    default: at.y += p.ione;
  }
  return at;
}

void main() {
  ivec2 at = ivec2(gl_FragCoord.xy);
  int heading = at.x ^ at.y, leg = p.ione, walked = 0;
  bool home = false;
  do {
    int left = leg + (at.y & 1);
    switch (left % 3) {
      case 2: at = advance(at, heading);
      case 1: at = advance(at, heading + 1); walked++;
    }
    do {
      if (left < 3) break;
      at = advance(at, heading);
      home = (at.x & 7) == 3 && (at.y & 3) == p.izero;
      if (home) break;
      if ((at.x + at.y & 3) == 0) continue;
      walked += left;
    } while ((left -= 3) > 0);
    if (home) break;
    heading++;
  } while (walked < 2 * p.ten && ++leg < 7);
  color = vec4(vec2(at), float(walked), home ? p.two : float(-leg));
}
