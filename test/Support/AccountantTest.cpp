#include "lib/Support/Accountant.h"

#include <catch2/catch_test_macros.hpp>

using namespace onnxc;

static const int sharedWeight = 0, ownWeight = 0;

static Account accountOf(ArrayRef<NodeCost> nodes) {
  Accountant accountant;
  for (const NodeCost &node : nodes)
    accountant.propose("cpu", node);
  accountant.commit();
  return accountant.account("cpu");
}

TEST_CASE("the figure is the peak, and not the sum") {
  Account account =
      accountOf({{.step = 0, .results = {{100, 1}}, .estimated = 0},
                 {.step = 1, .results = {{40, 2}}, .estimated = 5},
                 {.step = 2, .results = {{90, 2}}, .estimated = 0}});
  CHECK(account.peak == 145);
  CHECK(account.peakStep == 1);
  CHECK(account.total() == 145);
}

TEST_CASE("a pending cost counts for a fit, and stays only if committed") {
  Accountant accountant;
  accountant.setBudget("cuda", 100);
  accountant.propose(
      "cuda", {.step = 0, .weights = {{&ownWeight, 100}}, .estimated = 0});
  CHECK(accountant.fits("cuda"));
  CHECK(accountant.account("cuda").total() == 0);
  accountant.commit();

  accountant.propose("cuda", {.step = 1, .estimated = 1});
  CHECK_FALSE(accountant.fits("cuda"));
  CHECK(accountant.fits("cpu"));
  accountant.abandon();
  CHECK(accountant.fits("cuda"));
  CHECK(accountant.account("cuda").total() == 100);
}

TEST_CASE("a shared weight is charged once, to a node that stays") {
  Accountant accountant;
  for (int64_t step : {0, 1, 2}) {
    accountant.propose(
        "cuda",
        {.step = step, .weights = {{&sharedWeight, 64}}, .estimated = 0});
    step == 0 ? accountant.abandon() : accountant.commit();
    CHECK(accountant.account("cuda").weights == (step == 0 ? 0 : 64));
  }
}

TEST_CASE("the results of abandoned nodes are not alive") {
  Accountant accountant;
  accountant.propose("cuda", {.step = 0, .results = {{1, 3}}, .estimated = 0});
  accountant.commit();
  accountant.propose("cuda", {.step = 1, .results = {{10, 1}, {20, 3}}});
  accountant.propose("cuda", {.step = 2, .results = {{40, 9}}});
  accountant.abandon();
  accountant.propose("cuda", {.step = 3, .estimated = 100});
  accountant.propose("cuda", {.step = 4, .estimated = 100});
  accountant.commit();
  CHECK(accountant.account("cuda").total() == 101);
  CHECK(accountant.account("cuda").peakStep == 3);
}

TEST_CASE("workspace has one of four sources") {
  auto workspaceOf = [](std::optional<int64_t> estimated,
                        std::optional<int64_t> profiled,
                        WorkspaceSource source) {
    Account account =
        accountOf({{0, {{&ownWeight, 60}}, {{40, 0}}, estimated, profiled}});
    CHECK(account.nodesBySource[llvm::to_underlying(source)] == 1);
    return account.total() - 100;
  };
  CHECK(workspaceOf(0, {}, WorkspaceSource::Estimator) == 0);
  CHECK(workspaceOf({}, 7, WorkspaceSource::Profile) == 7);
  CHECK(workspaceOf(9, 7, WorkspaceSource::Larger) == 9);
  CHECK(workspaceOf(3, 7, WorkspaceSource::Larger) == 7);
  CHECK(workspaceOf({}, {}, WorkspaceSource::Fallback) == 50);
}
