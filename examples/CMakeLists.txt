add_executable(train_and_reload train_and_reload.cpp)
weft_configure(train_and_reload)
target_link_libraries(train_and_reload PRIVATE Weft::weft)
add_test(NAME example COMMAND train_and_reload "${CMAKE_CURRENT_BINARY_DIR}/classifier.weft")

add_executable(save_gradients save_gradients.cpp)
weft_configure(save_gradients)
target_link_libraries(save_gradients PRIVATE Weft::weft)
