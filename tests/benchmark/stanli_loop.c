// Calls stanli's gradient in a native loop, since a call from Python takes longer than a small gradient does.

typedef int Gradient(void *model, const double *point, double *density, double *gradient);

int repeat(Gradient *evaluate, void *model, const double *points, long count, long dimension, double *gradient,
           long repeats) {
  double density;
  int status = 0;
  for (long i = 0; i < repeats && status == 0; i++) {
    status = evaluate(model, points + i % count * dimension, &density, gradient);
  }
  return status;
}
