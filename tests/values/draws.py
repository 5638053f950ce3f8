"""Each random draw, with the log CDF at x that it follows."""

from collections.abc import Iterator

CONTINUOUS = """
normal(1, 2); student_t(3.5, 1, 2); cauchy(1, 2); double_exponential(1, 2); skew_double_exponential(1, 2, 0.3)
logistic(1, 2); gumbel(1, 2); skew_normal(1, 2, -3); exp_mod_normal(1, 2, 0.5); lognormal(1, 0.5); exponential(2)
gamma(2.5, 3); gamma(0.1, 3); inv_gamma(2.5, 3); chi_square(3); inv_chi_square(3); scaled_inv_chi_square(3, 2)
weibull(1.5, 2); frechet(1.5, 2); rayleigh(2); loglogistic(2, 3); pareto(2, 3); pareto_type_2(1, 2, 3)
beta(2, 5); beta(0.05, 0.8); beta_proportion(0.3, 5); uniform(-1, 2); von_mises(0, 0.7); von_mises(0, 5)
"""

DISCRETE = """
bernoulli(0.3); binomial(12, 0.3); binomial(5000, 0.9); beta_binomial(12, 2, 3); discrete_range(-2, 5); poisson(3.5)
poisson(900); neg_binomial(2.5, 0.5); neg_binomial_2(4, 1.5); yule_simon(2.5); beta_neg_binomial(2.5, 4, 3)
"""

COVARIANCE = "[[4, 1, 0.5], [1, 2, -0.5], [0.5, -0.5, 3]]"
FACTOR = f"cholesky_decompose({COVARIANCE})"

# Draws with no CDF of their own, and margins of multivariate ones.
OTHERS = {
    "std_normal_rng()": "std_normal_lcdf(x)",
    "von_mises_rng(1, 0)": "uniform_lcdf(x | 1 - pi(), 1 + pi())",
    "von_mises_rng(1, 1e4)": "normal_lcdf(x | 1, 0.01)",
    "bernoulli_logit_rng(0.5)": "bernoulli_lcdf(x | inv_logit(0.5))",
    "bernoulli_logit_glm_rng([[2]], [1]', [-1]')[1]": "bernoulli_lcdf(x | inv_logit(-1))",
    "poisson_log_rng(1)": "poisson_lcdf(x | e())",
    "neg_binomial_2_log_rng(1, 2)": "neg_binomial_2_lcdf(x | e(), 2)",
    "beta_neg_binomial_rng(1, 2.5, 1)": "yule_simon_lcdf(x + 1 | 2.5)",
    "poisson_binomial_rng([0.2, 0.5, 0.9]')": "poisson_binomial_lcdf(x | [0.2, 0.5, 0.9]')",
    "hypergeometric_rng(3, 4, 6)": "log([0, 20, 80, 116, 120][x + 2] / 120.0)",
    "poisson_binomial_rng([0.3, 0.3, 1]')": "binomial_lcdf(x - 1 | 2, 0.3)",
    "hmm_latent_rng(log([[1, 1], [1, 3]]), [[0.5, 0.5], [0, 1]], [0.5, 0.5]')[1]": "bernoulli_lcdf(x - 1 | 0.6)",
    "hypergeometric_rng(1, 3, 7)": "bernoulli_lcdf(x | 0.3)",
    "hypergeometric_rng(9, 3, 7)": "bernoulli_lcdf(x - 2 | 0.7)",
    "categorical_rng([0.25, 0.5, 0.25]')": "binomial_lcdf(x - 1 | 2, 0.5)",
    "categorical_logit_rng(log([1, 4, 4]'))": "binomial_lcdf(x - 1 | 2, 2.0 / 3)",
    "ordered_logistic_rng(1, 1 + logit([0.25, 0.75]'))": "binomial_lcdf(x - 1 | 2, 0.5)",
    "ordered_probit_rng(1, 1 + inv_Phi([0.25, 0.75]'))": "binomial_lcdf(x - 1 | 2, 0.5)",
    "multinomial_rng([0.2, 0.3, 0.5]', 9)[2]": "binomial_lcdf(x | 9, 0.3)",
    "multinomial_logit_rng(log([2, 3, 5]'), 9)[3]": "binomial_lcdf(x | 9, 0.5)",
    "dirichlet_rng([1, 2, 3]')[2]": "beta_lcdf(x | 2, 4)",
    "dirichlet_multinomial_rng([1, 2, 3]', 9)[2]": "beta_binomial_lcdf(x | 9, 2, 4)",
    f"sum(multi_normal_rng([1, 2, 3]', {COVARIANCE}))": "normal_lcdf(x | 6, sqrt(11))",
    f"sum(multi_normal_prec_rng([1, 2, 3]', inverse_spd({COVARIANCE})))": "normal_lcdf(x | 6, sqrt(11))",
    f"sum(multi_student_t_rng(4, [1, 2, 3]', {COVARIANCE}))": "student_t_lcdf(x | 4, 6, sqrt(11))",
    f"sum(multi_normal_cholesky_rng([1, 2, 3]', {FACTOR}))": "normal_lcdf(x | 6, sqrt(11))",
    f"sum(multi_student_t_cholesky_rng(4, [1, 2, 3]', {FACTOR}))": "student_t_lcdf(x | 4, 6, sqrt(11))",
    "(1 + lkj_corr_cholesky_rng(4, 1.5)[3, 1]) / 2": "beta_lcdf(x | 2.5, 2.5)",
    f"square(wishart_cholesky_rng(4.5, {FACTOR})[1, 1]) / 4": "chi_square_lcdf(x | 4.5)",
    "(1 + lkj_corr_rng(4, 1.5)[2, 1]) / 2": "beta_lcdf(x | 2.5, 2.5)",
    "(1 + lkj_corr_rng(4, 1.5)[4, 3]) / 2": "beta_lcdf(x | 2.5, 2.5)",
    f"sum(wishart_rng(4.5, {COVARIANCE})) / 11": "chi_square_lcdf(x | 4.5)",
    f"sum(inv_wishart_rng(4.5, {COVARIANCE})) / 11": "inv_chi_square_lcdf(x | 2.5)",
    f"square(inv_wishart_cholesky_rng(4.5, {FACTOR})[1, 1]) / 4": "inv_chi_square_lcdf(x | 2.5)",
}


def cases() -> Iterator[tuple[str, str]]:
    """Where a draw is an integer, so is x."""
    for line in (CONTINUOUS + DISCRETE).splitlines():
        for call in filter(None, line.split("; ")):
            name, arguments = call.split("(")
            yield f"{name}_rng({arguments}", f"{name}_lcdf(x | {arguments}"
    yield from OTHERS.items()
