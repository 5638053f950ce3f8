// Takes the place of CmdStan's main. Called as `model DATA POINTS REPEATS`, it answers as `ppl log-density` does.

#include <stan/io/json/json_data.hpp>
#include <stan/model/gradient.hpp>
#include <stan/model/model_base.hpp>

#include <chrono>
#include <fstream>
#include <iomanip>
#include <iostream>

#include <rapidjson/document.h>
#include <rapidjson/istreamwrapper.h>

stan::model::model_base& new_model(stan::io::var_context& data, unsigned int seed, std::ostream* messages);

static std::vector<Eigen::VectorXd> read_points(const char* path) {
  std::ifstream file(path);
  rapidjson::IStreamWrapper stream(file);
  rapidjson::Document document;
  document.ParseStream<rapidjson::kParseFullPrecisionFlag>(stream);
  std::vector<Eigen::VectorXd> points;
  for (const auto& point : document.GetArray()) {
    points.emplace_back(point.Size());
    for (unsigned i = 0; i < point.Size(); i++) points.back()[i] = point[i].GetDouble();
  }
  return points;
}

int main(int, char** arguments) {
  std::ifstream file(arguments[1]);
  stan::json::json_data data(file);
  const auto& model = new_model(data, 1, &std::cerr);
  auto points = read_points(arguments[2]);
  const long repeats = std::stol(arguments[3]);
  double density;
  Eigen::VectorXd gradient;

  const Eigen::IOFormat list(17, Eigen::DontAlignCols, ",", ",", "", "", "[", "]");
  std::cout << std::setprecision(17) << "{\"points\": [";
  for (auto& point : points) {
    stan::model::gradient(model, point, density, gradient);
    // The sampler's call drops constants, and this one keeps them.
    std::cout << (&point == &points[0] ? "" : ",") << "{\"log_density\": " << model.log_prob_jacobian(point, &std::cerr)
              << ", \"gradient\": " << gradient.format(list) << "}";
  }

  const auto start = std::chrono::steady_clock::now();
  for (long i = 0; i < repeats; i++) stan::model::gradient(model, points[i % points.size()], density, gradient);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::cout << "], \"seconds_per_gradient\": " << elapsed.count() / repeats << "}\n";
}
