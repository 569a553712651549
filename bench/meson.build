executable('floor', 'floor.c', include_directories: private_include, dependencies: dl)
executable('poll', 'poll.c',
  include_directories: [public_include, private_include],
  link_with: static_gpuvet,
  dependencies: dl)
executable('paths', 'paths.c',
  include_directories: [public_include, private_include],
  link_with: static_gpuvet)
executable('empty', 'empty.c')
