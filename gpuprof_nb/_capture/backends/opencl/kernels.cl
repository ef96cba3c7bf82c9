kernel void scale(global float* values, float factor) { values[get_global_id(0)] *= factor; }

kernel void iterate(global float* values, int steps) {
  float x = values[get_global_id(0)];
  for (int step = 0; step < steps; ++step) x = 3.7f * x * (1.0f - x);
  values[get_global_id(0)] = x;
}
