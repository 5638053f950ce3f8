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
  real h = floor_variance / share[3];
  drift ~ std_normal();
  floor_variance ~ exponential(1);
  nu ~ gamma(2, 0.1);
  for (n in 1:N) {
    y[n] ~ student_t(nu, drift, sqrt(h));
    h = floor_variance + share[1] * square(y[n] - drift) + share[2] * h;
  }
}
