# Lists every operator that the headers under SOURCE/ops declare, for the bridge's table, so that a
# new operator reaches the PyTorch shim with no further edit. Writes OUTPUT. Run with cmake -P.
file(GLOB_RECURSE headers RELATIVE "${SOURCE}" "${SOURCE}/ops/*.h")
foreach(header ${headers})
  string(APPEND includes "#include \"${header}\"\n")
  file(STRINGS "${SOURCE}/${header}" lines REGEX "^[a-z].*[ *]op_[a-z0-9_]+\\(")
  list(FILTER lines EXCLUDE REGEX "^static ")
  string(REGEX MATCHALL "[ *]op_[a-z0-9_]+\\(" names "${lines}")
  list(TRANSFORM names REPLACE "^.(.*).$" " X(\\1)")
  string(APPEND rows ${names})
endforeach()
file(WRITE "${OUTPUT}" "${includes}#define BRIDGE_OPERATORS(X)${rows}\n")
