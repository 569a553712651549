executable('floor', 'floor.c', include_directories: private_include, dependencies: dl)
executable('poll', 'poll.c',
  include_directories: [public_include, private_include],
  link_with: static_gpuvet,
  dependencies: dl)
foreach name : ['jobs', 'paths', 'place']
  executable(name, name + '.c',
    include_directories: [public_include, private_include],
    link_with: static_gpuvet)
endforeach
executable('parse', 'parse.c', include_directories: private_include, dependencies: dependency('json-c'))
executable('empty', 'empty.c')
shared_module('corrupt', 'corrupt.c', include_directories: private_include, dependencies: dl)
