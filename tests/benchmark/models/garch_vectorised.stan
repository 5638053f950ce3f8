// GARCH(1, 1) volatility with Student's t innovations.
data {
  int<lower=2> N;
  vector[N] y;
}
parameters {
  real drift;
  real<lower=0> floor_variance;
  simplex[3] share;
  real<lower=2> nu;
}
model {
  vector[N] h;
  drift ~ std_normal();
  floor_variance ~ exponential(1);
  nu ~ gamma(2, 0.1);
  h[1] = floor_variance / share[3];
  h[2:N] = floor_variance + share[1] * square(y[1:(N - 1)] - drift);
  for (n in 2:N) h[n] += share[2] * h[n - 1];
  y ~ student_t(nu, drift, sqrt(h));
}
