// Each prompt is fed on its own, in pieces. After that, a step is one run for
// all requests that have not ended. The memory for the tokens and the logits is
// taken once, at the start.

#include "Generate.h"

#include "Memory.h"
#include "Message.h"
#include "Random.h"
#include "Run.h"
#include "Sampling.h"
#include "State.h"
#include "StateTensors.h"
#include "Types.h"

static const onnxc_model *const model = &onnxc_program.model;
static const onnxc_state_layout *const layout = &onnxc_program.state;

// The requests of one run.
typedef struct step {
  onnxc_request **requests;
  selection rows;
  int64_t length; // The tokens for each.
} step;

typedef struct generator {
  onnxc_context *context;
  onnxc_value *inputs, *outputs;
  char *tokens, *logits;
  uint64_t logits_bytes, *scratch;
  int64_t *last_tokens; // By sequence.
} generator;

static sequence *sequence_for(const onnxc_context *context,
                              const onnxc_request *request) {
  return &context->sequences[request->sequence];
}

static int64_t word_count(void) {
  const onnxc_port *logits = model->outputs[layout->logits];
  return logits->shape[logits->rank - 1].max;
}

// The most tokens of a prompt in one run.
static int64_t piece_length(void) {
  enum { WITH_NO_BOUND = 256 };
  int64_t most = model->inputs[layout->tokens]->shape[1].max;
  return most < INT32_MAX ? most : WITH_NO_BOUND;
}

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

// How many more tokens a sequence can take.
static int64_t room_in(const sequence *owner) {
  int64_t room = INT64_MAX;
  for (int32_t i = 0; i < model->state_count; ++i) {
    const onnxc_state_tensor *tensor = state_tensor(i);
    if (tensor->kind == ONNXC_STATE_CACHE && !tensor->is_trimmed)
      room = smaller(room, model->state[i]->shape[tensor->axis].max -
                               cache_length(owner->dims, i));
  }
  for (int32_t i = 0; i < model->input_count; ++i)
    if (layout->derivations[i].spans_context)
      room = smaller(room, model->inputs[i]->shape[1].max - owner->position);
  return room;
}

//===--- Checks -----------------------------------------------------------===//

static bool check_model(onnxc_context *context) {
  if (layout->tokens < 0 || model->inputs[layout->tokens]->rank != 2)
    return fail(context, ONNXC_UNSUPPORTED,
                "the model cannot generate, since it has no input 'input_ids' "
                "of [batch, tokens]");
  return layout->logits >= 0 ||
         fail(context, ONNXC_UNSUPPORTED,
              "the model cannot generate, since neither an output 'logits' nor "
              "its first output is floats of [batch, tokens, words]");
}

static bool check_request(onnxc_context *context,
                          const onnxc_request *request) {
  if (request->struct_size != sizeof *request)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "a request did not come from this release's onnxc_request_for");
  if (!find_sequence(context, request->sequence))
    return false;
  if (!request->prompt || request->prompt_length == 0)
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "a prompt needs at least one token");
  if (request->stop_count > 0 && !request->stop_tokens)
    return fail(context, ONNXC_INVALID_ARGUMENT, "the stop tokens are NULL");
  if (!(request->temperature >= 0 && request->top_k >= 0 &&
        request->top_p >= 0 && request->top_p <= 1))
    return fail(context, ONNXC_INVALID_ARGUMENT,
                "the temperature and top_k must be at least 0, and top_p from "
                "0 to 1");
  for (int32_t i = 0; i < model->input_count; ++i)
    if (model->input_roles[i] == ONNXC_GIVEN &&
        (!request->inputs ||
         (request->inputs[i].kind == ONNXC_TENSOR && !request->inputs[i].data &&
          !request->inputs[i].shape)))
      return fail(context, ONNXC_INVALID_INPUT, "input '%s' is missing",
                  model->inputs[i]->name);
  for (size_t i = 0; i < request->prompt_length; ++i)
    if (request->prompt[i] < 0 || request->prompt[i] > INT32_MAX)
      return fail(context, ONNXC_INVALID_INPUT, "a prompt has the token %d",
                  request->prompt[i]);
  int64_t room = room_in(sequence_for(context, request));
  return request->prompt_length <= (uint64_t)room ||
         fail(context, ONNXC_STATE_FULL,
              "a prompt has %d tokens, and its sequence has room for %d",
              (int64_t)request->prompt_length, room);
}

static bool check_requests(onnxc_context *context, onnxc_request *requests,
                           int32_t count) {
  if (count < 1 || !requests)
    return fail(context, ONNXC_INVALID_ARGUMENT, "there is no request");
  for (int32_t i = 0; i < count; ++i) {
    if (!check_request(context, &requests[i]))
      return false;
    for (int32_t k = 0; k < i; ++k)
      if (requests[k].sequence == requests[i].sequence)
        return fail(context, ONNXC_INVALID_ARGUMENT,
                    "two requests are for sequence %d",
                    (int64_t)requests[i].sequence);
    requests[i].token_count = 0;
    requests[i].finish = ONNXC_UNFINISHED;
  }
  return true;
}

//===--- Runs -------------------------------------------------------------===//

static void set_token(generator *g, int64_t position, int64_t token) {
  if (model->inputs[layout->tokens]->type == ONNXC_INT64)
    ((int64_t *)g->tokens)[position] = token;
  else
    ((int32_t *)g->tokens)[position] = (int32_t)token;
}

// Requests share a run only if they give it nothing but their tokens.
static bool needs_own_run(const onnxc_request *request) {
  for (int32_t i = 0; request->inputs && i < model->input_count; ++i)
    if (model->input_roles[i] == ONNXC_GIVEN ||
        (model->input_roles[i] == ONNXC_DERIVED && request->inputs[i].data))
      return true;
  return false;
}

static bool run_step(generator *g, const step *step) {
  const onnxc_value *given =
      step->rows.count == 1 ? step->requests[0]->inputs : NULL;
  for (int32_t i = 0; i < model->input_count; ++i)
    g->inputs[i] = given ? given[i] : onnxc_left_out();
  int64_t shape[] = {step->rows.count, step->length};
  g->inputs[layout->tokens] = onnxc_input(
      (onnxc_type)model->inputs[layout->tokens]->type, 2, shape, g->tokens);
  for (int32_t i = 0; i < model->output_count; ++i)
    g->outputs[i] = i == layout->logits
                        ? onnxc_output(g->logits, g->logits_bytes)
                        : onnxc_output(NULL, 0);
  return run_sequences(g->context, step->rows, g->inputs, g->outputs) ==
         ONNXC_OK;
}

static double draw(const onnxc_request *request, int64_t position) {
  uint64_t seed = request->seed == 0                 ? system_entropy()
                  : request->seed == ONNXC_SEED_ZERO ? 0
                                                     : request->seed;
  return (double)(scramble(scramble(seed + 1) + position) >> 11) * 0x1p-53;
}

static onnxc_finish why_finished(const onnxc_request *request,
                                 const sequence *owner, int64_t token) {
  for (size_t i = 0; i < request->stop_count; ++i)
    if (request->stop_tokens[i] == token)
      return ONNXC_FINISH_STOP_TOKEN;
  return request->token_count == request->max_tokens ? ONNXC_FINISH_MAX_TOKENS
         : room_in(owner) < 1                        ? ONNXC_FINISH_STATE_FULL
                                                     : ONNXC_UNFINISHED;
}

// After a run, each of its requests gets a token, even if a cancel has come
// meanwhile: the sequences have moved on.
static void emit_tokens(generator *g, const step *step) {
  const onnxc_value *all = &g->outputs[layout->logits];
  int64_t rows_each = all->rank == 3 ? all->shape[1] : 1;
  for (int32_t i = 0; i < step->rows.count; ++i) {
    onnxc_request *request = step->requests[i];
    const sequence *owner = step->rows.items[i];
    logits own = {g->logits + ((i + 1) * rows_each - 1) * word_count() *
                                  type_bytes(all->type),
                  all->type, word_count()};
    int64_t token = g->last_tokens[request->sequence] = choose_token(
        request, own,
        request->temperature > 0 ? draw(request, owner->position) : 0,
        g->scratch);
    if (request->tokens)
      request->tokens[request->token_count] = token;
    ++request->token_count;
    request->finish = why_finished(request, owner, token);
    if (request->on_token && request->on_token(request->user, token) &&
        request->finish == ONNXC_UNFINISHED)
      request->finish = ONNXC_FINISH_CALLBACK;
  }
}

// If a piece fails, the earlier ones are taken back where the state allows it.
static void feed_prompt(generator *g, onnxc_request *request) {
  sequence *owner = sequence_for(g->context, request);
  bool was_new = owner->is_new;
  step piece = {&request, {&owner, 1}, 0};
  for (int64_t done = 0, all = (int64_t)request->prompt_length; done < all;
       done += piece.length) {
    piece.length = layout->takes_single_tokens && length_of(owner) > 0
                       ? 1
                       : smaller(piece_length(), all - done);
    for (int64_t i = 0; i < piece.length; ++i)
      set_token(g, i, request->prompt[done + i]);
    if (run_step(g, &piece))
      continue;
    if (was_new)
      reset_sequence(g->context, owner);
    else if (done > 0 && can_cut_back(g->context, owner, done))
      cut_back(owner, done);
    return;
  }
  if (request->max_tokens == 0)
    request->finish = ONNXC_FINISH_MAX_TOKENS;
  else
    emit_tokens(g, &piece);
}

static void advance(generator *g, const step *step) {
  for (int32_t i = 0; i < step->rows.count; ++i)
    set_token(g, i, g->last_tokens[step->requests[i]->sequence]);
  if (!stopped(g->context) && run_step(g, step))
    emit_tokens(g, step);
}

// Gives each request that has not ended one more token. False if all have.
static bool advance_all(generator *g, onnxc_request *requests, int32_t count) {
  onnxc_request *members[count];
  sequence *rows[count];
  step shared = {members, {rows, 0}, 1};
  bool goes_on = false;
  for (onnxc_request *request = requests; request < requests + count;
       ++request) {
    if (request->finish != ONNXC_UNFINISHED)
      continue;
    goes_on = true;
    int32_t next = shared.rows.count;
    members[next] = request;
    rows[next] = sequence_for(g->context, request);
    if (needs_own_run(request))
      advance(g, &(step){&members[next], {&rows[next], 1}, 1});
    else
      ++shared.rows.count;
  }
  if (shared.rows.count > 0)
    advance(g, &shared);
  return goes_on && !stopped(g->context);
}

onnxc_status generate(onnxc_context *context, onnxc_request *requests,
                      int32_t count) {
  if (!check_model(context) || !check_requests(context, requests, count))
    return status_of(context);

  int64_t piece = 1;
  for (int32_t i = 0; i < count; ++i)
    if ((int64_t)requests[i].prompt_length > piece)
      piece = smaller((int64_t)requests[i].prompt_length, piece_length());
  const onnxc_port *logits = model->outputs[layout->logits];
  int64_t rows = logits->rank == 3 ? smaller(piece, logits->shape[1].max) : 1;
  uint64_t logits_bytes = align_up((rows > count ? rows : count) *
                                   word_count() * type_bytes(logits->type)),
           scratch_bytes = word_count() * sizeof(uint64_t),
           bytes = logits_bytes + scratch_bytes +
                   (piece > count ? piece : count) * sizeof(int64_t);
  char *memory = allocate(&context->options, bytes);
  if (!memory) {
    fail(context, ONNXC_OUT_OF_RESOURCES, "cannot allocate %d bytes", bytes);
    return status_of(context);
  }

  onnxc_value inputs[model->input_count], outputs[model->output_count];
  int64_t last_tokens[model->sequence_count];
  generator g = {.context = context,
                 .inputs = inputs,
                 .outputs = outputs,
                 .logits = memory,
                 .logits_bytes = logits_bytes,
                 .scratch = (uint64_t *)(memory + logits_bytes),
                 .tokens = memory + logits_bytes + scratch_bytes,
                 .last_tokens = last_tokens};
  context->fixed_bytes += bytes; // Each run checks the budget.
  for (int32_t i = 0; i < count && !stopped(context); ++i)
    feed_prompt(&g, &requests[i]);
  while (!stopped(context) && advance_all(&g, requests, count)) {
  }
  context->fixed_bytes -= bytes;
  release(&context->options, memory);
  return finish_call(context);
}
