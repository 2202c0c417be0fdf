add_executable(train_and_reload train_and_reload.cpp)
weft_configure(train_and_reload)
target_link_libraries(train_and_reload PRIVATE Weft::weft)
add_test(NAME example COMMAND train_and_reload "${CMAKE_CURRENT_BINARY_DIR}/classifier.weft")
