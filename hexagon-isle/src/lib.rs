//! What Hexagon is, as declarations.
