#pragma once

#include <variant>

#include "backend/correction_ops.hpp"
#include "backend/export_ops.hpp"
#include "backend/fbp_ops.hpp"
#include "backend/image_ops.hpp"
#include "backend/layer_ops.hpp"
#include "backend/scan_ops.hpp"
#include "backend/solver_ops.hpp"
#include "backend/spreading_ops.hpp"
#include "backend/tone_ops.hpp"
#include "backend/tv_ops.hpp"

// Every operation that the back ends compile.

namespace tomobatch::ops {

using Any = std::variant<
    Decode<std::uint8_t>, Decode<std::int8_t>, Decode<std::uint16_t>, Decode<std::int16_t>, Decode<std::uint32_t>,
    Decode<std::int32_t>, Decode<std::uint64_t>, Decode<std::int64_t>, Decode<float>, Decode<double>, Assign,
    KeepFinite, Overlay, SubtractFrom, Multiply, Rescale, Fill, Shifted, RoundToByte, Interleave<std::uint8_t>,
    Interleave<float>, Quantize<std::uint8_t>, Quantize<std::uint16_t>, Extrapolate, Invert, MergeColumns, SplitColumns,
    Combine, Add, Residual, TakeStep, Towards, RaiseDual, LowerVolume, PickLines, PutLines, WeighByCosine, MeanOfLines,
    Normalize, MinusLog, MedianOfLines, NormalizeBetween, MeanOfEnds, DivideLines, Polynomial, ReplaceZingers,
    SampleMedians, CountSpikes, TurnFrames, BlendLines, FilterSlices, AddNoise, ColumnVaries, BridgeGaps, RankInColumn,
    SortColumn, SlideMedian, MoveToLines, MedianInLine, BlockMean, Moments, SumAlong, Similarity, MapLevels, Stretch,
    MapPiecewise, Interpolate, GreyLevel, LookUpByte, MakeTileMaps, MapByTiles, AssignKept, LoadLayerRays,
    LayerResidual, WeighLayerRays, ApplyLayerGains, WeighLines, TakeFromLines, FoldLines, SpreadToColumns,
    SpreadToLayers, SpreadToRows, SpreadToPixels, SpreadTurnedFrames>;

}  // namespace tomobatch::ops
