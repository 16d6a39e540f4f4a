#include "Pieces.h"

#include "Sizes.h"

static bool fits(onnxc_context *context, uint64_t room) {
  fill_slots(context);
  return (uint64_t)context->slots[ONNXC_SLOT_ARENA] <= room;
}

// Tries to enlarge a piece by one part in `parts`.
static bool enlarge(onnxc_context *context, const onnxc_piece *piece,
                    int64_t parts, uint64_t room) {
  int64_t *size = &context->batch.dims[piece->size.position], old = *size;
  int64_t whole = evaluate(&piece->units, context->batch.dims),
          larger = old + (old + parts - 1) / parts;
  if (old >= whole)
    return false;
  *size = larger < whole ? larger : whole;
  if (!fits(context, room))
    *size = old;
  return *size > old;
}

// The loops share the arena, so they grow in turns, by ever smaller steps. An
// outer loop gets only the room that those inside it have no use for.
void fit_pieces(onnxc_context *context, uint64_t room) {
  enum { FINEST = 8 };
  const onnxc_piece *first = onnxc_program.pieces;
  int32_t count = onnxc_program.piece_count;
  if (count == 0 || (uint64_t)context->slots[ONNXC_SLOT_ARENA] <= room)
    return;
  for (int32_t i = 0; i < count; ++i)
    context->batch.dims[first[i].size.position] = first[i].size.min;
  if (!fits(context, room))
    return;
  for (int32_t is_outer = 0; is_outer < 2; ++is_outer)
    for (int64_t parts = 1; parts <= FINEST;) {
      bool has_grown = false;
      for (int32_t i = 0; i < count; ++i)
        has_grown |= first[i].is_outer == is_outer &&
                     enlarge(context, &first[i], parts, room);
      parts *= has_grown ? 1 : 2;
    }
  fill_slots(context);
}
